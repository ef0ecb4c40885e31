/** Commands that select a cluster and show its plots. */

import { ILabShell, ILayoutRestorer } from '@jupyterlab/application';
import { Dialog, InputDialog, Notification, WidgetTracker } from '@jupyterlab/apputils';
import { launchIcon, searchIcon } from '@jupyterlab/ui-components';
import { ReadonlyPartialJSONObject } from '@lumino/coreutils';
import { DockPanel, Widget } from '@lumino/widgets';

import { messageOf } from '../api/client';
import { plotIcon } from '../components/icons';
import { urlOf } from '../dashboard/address';
import { applyLayout, describeLayout, Layout } from '../dashboard/layout';
import { Dashboard } from '../dashboard/model';
import { PlotPane } from '../dashboard/pane';
import { pickPlot } from '../dashboard/picker';
import { plotId } from '../dashboard/plots';
import { CommandIDs } from './ids';
import { addClusterCommand, Parts, textArgument } from './register';

/** Makes room for an address, and wraps the reason for a refusal. */
class AddressRenderer extends Dialog.Renderer {
  override createBody(value: Dialog.Body<unknown>): Widget {
    const body = super.createBody(value);
    body.addClass('dask-offload-address');
    return body;
  }
}

/** `labShell` is null in Notebook 7, which has no dock to arrange panes in. */
export function addDashboardCommands(
  parts: Parts,
  labShell: ILabShell | null,
  restorer: ILayoutRestorer | null,
): void {
  const { app, dashboards, inserter, model, settings, trans } = parts;
  const { commands, shell } = app;
  const panes = new WidgetTracker<PlotPane>({ namespace: 'dask-offload-plots' });
  const paneOf = (plot: string): PlotPane | undefined => panes.find(pane => pane.plot === plot);
  const tell = (text: string): void => void Notification.info(text, { autoClose: 8000 });

  const place = (plot: string, { mode, ref }: Layout[string]): PlotPane => {
    const pane = paneOf(plot) ?? new PlotPane(plot, { commands, dashboards, model, trans });
    const work = [shell.currentWidget, ...shell.widgets('main')].find(
      widget => widget?.isVisible && !(widget instanceof PlotPane),
    );
    const beside = (paneOf(plotId(ref ?? '')) ?? work)?.id;
    shell.add(pane, labShell ? 'main' : 'right', { mode, ref: beside, activate: false });
    if (!panes.has(pane)) {
      void panes.add(pane);
    }
    return pane;
  };

  const arrange = (layout: Layout): void => {
    const before = labShell?.saveLayout().mainArea?.dock?.main ?? null;
    const [first] = Object.entries(layout).map(([plot, step]) => place(plotId(plot), step));
    const dock = first?.parent;
    // The shell can neither size a widget nor put one beside several, but by restoring its dock.
    if (dock instanceof DockPanel && dock.mode === 'multiple-document') {
      const focused = document.activeElement as HTMLElement | null;
      dock.restoreLayout({ main: applyLayout(before, layout, plot => paneOf(plotId(plot))) });
      focused?.focus({ preventScroll: true });
    }
  };

  /** Select the cluster that is named, or else hold on to the one that stands in. */
  const select = async (args: ReadonlyPartialJSONObject): Promise<boolean> => {
    const given = textArgument(args, 'name');
    if (!model.find(given ?? '')) {
      await model.refresh();
    }
    const name = given ?? dashboards.cluster?.name;
    if (name && model.find(name)) {
      dashboards.select({ name });
    } else if (given || !dashboards.address) {
      const none = given
        ? trans.__('There is no cluster %1.', given)
        : trans.__('There is no cluster to show yet.');
      tell(model.listError ?? none);
      return false;
    }
    return true;
  };

  const reach = async (): Promise<Dashboard | null> => {
    await dashboards.load();
    const { current } = dashboards;
    if (typeof current === 'string') {
      tell(current);
      return null;
    }
    return current;
  };

  const canShow = (args: ReadonlyPartialJSONObject): boolean =>
    model.find(textArgument(args, 'name') ?? '')?.dashboard_url !== null;

  addClusterCommand(parts, CommandIDs.select, {
    label: trans.__('Select'),
    longLabel: trans.__('Select Dask Cluster'),
    caption: trans.__('Show this cluster in the open plots'),
    appliesTo: () => true,
    execute: ({ name }) => dashboards.select({ name }),
  });

  commands.addCommand(CommandIDs.openPlot, {
    label: args => (args.isPalette ? trans.__('Open Dask Plot…') : trans.__('Plots…')),
    caption: trans.__("Search the dashboard's plots, and open one"),
    icon: args => (args.isPalette ? undefined : searchIcon),
    isEnabled: args => Boolean(args.plot) || canShow(args),
    execute: async args => {
      // A restored pane must not hold up the page, nor change what was selected.
      if (!args.isRestored && !(await select(args))) {
        return;
      }
      let plot = plotId(textArgument(args, 'plot') ?? '');
      if (!plot) {
        const dashboard = await reach();
        plot = (dashboard && (await pickPlot(dashboard.plots, trans))) ?? '';
      }
      if (plot) {
        // Beside the notebook, so that both are in sight; further plots join the last.
        const ref = (panes.currentWidget ?? panes.find(() => true))?.plot;
        const pane = paneOf(plot) ?? place(plot, { mode: ref ? 'tab-after' : 'split-right', ref });
        if (!args.isRestored) {
          shell.activateById(pane.id);
        }
      }
    },
  });

  commands.addCommand(CommandIDs.openInBrowser, {
    label: args =>
      args.name
        ? trans.__('Dashboard in Browser Tab')
        : trans.__('Open Dask Dashboard in Browser Tab'),
    icon: args => (args.isPalette ? undefined : launchIcon),
    isEnabled: canShow,
    execute: async args => {
      const dashboard = (await select(args)) && (await reach());
      if (dashboard) {
        window.open(urlOf(dashboard, 'status'), '_blank', 'noopener');
      }
    },
  });

  commands.addCommand(CommandIDs.openLayout, {
    label: args => (args.isPalette ? trans.__('Open Dask Dashboard') : trans.__('Dashboard')),
    caption: trans.__('Open your layout of plots'),
    icon: args => (args.isPalette ? undefined : plotIcon),
    execute: async args => {
      if (!labShell) {
        await commands.execute(CommandIDs.openInBrowser, args);
      } else if (await select(args)) {
        const layout = settings.get('layout');
        // Panes that are all open stay as the user has moved and sized them.
        const isThere = ([plot, { front }]: [string, Layout[string]]): boolean => {
          const pane = paneOf(plotId(plot));
          return !!pane && (pane.isVisible || front === false);
        };
        if (!Object.entries(layout).every(isThere)) {
          arrange(layout);
        }
      }
    },
  });

  commands.addCommand(CommandIDs.saveLayout, {
    label: trans.__('Save Dask Plots as My Layout'),
    isEnabled: () => labShell?.mode === 'multiple-document' && panes.size > 0,
    execute: async () => {
      const dock = labShell?.saveLayout().mainArea?.dock?.main;
      if (dock) {
        const layout = describeLayout(dock, widget => panes.find(pane => pane === widget)?.plot);
        if (await settings.set('layout', layout)) {
          tell(trans.__('Dashboard now opens these plots.'));
        }
      }
    },
  });

  commands.addCommand(CommandIDs.watchAddress, {
    label: args =>
      args.isShort ? trans.__('Address…') : trans.__('Watch Dask Dashboard by Address…'),
    caption: trans.__('Show the plots of a cluster that was made in code'),
    execute: async args => {
      let address = textArgument(args, 'address');
      const link = address ?? (await inserter.dashboardLink());
      let text = link ?? dashboards.address ?? '';
      if (args.fromKernel) {
        address = link;
      }
      let label = trans.__("The dashboard's address, as client.dashboard_link gives it");
      for (;;) {
        address ??= (
          await InputDialog.getText({
            title: trans.__('Watch a Dask Dashboard'),
            label,
            text,
            placeholder: 'http://127.0.0.1:8787/status',
            okLabel: trans.__('Watch'),
            renderer: new AddressRenderer(),
          })
        ).value;
        if (address === null) {
          return;
        }
        try {
          await dashboards.visit(address);
          break;
        } catch (error) {
          [label, text, address] = [messageOf(error), address, null];
        }
      }
      dashboards.select({ address: address.trim() });
      if (!panes.size || args.fromKernel) {
        await commands.execute(labShell ? CommandIDs.openLayout : CommandIDs.openPlot);
      }
    },
  });

  if (labShell) {
    void restorer?.restore(panes, {
      command: CommandIDs.openPlot,
      args: ({ plot }) => ({ plot, isRestored: true }),
      name: ({ plot }) => plot,
    });
  }
}
