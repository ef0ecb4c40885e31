/** The commands that open a comparison of runs, and open it again after a reload. */

import { ILayoutRestorer } from '@jupyterlab/application';
import { MainAreaWidget, WidgetTracker } from '@jupyterlab/apputils';
import { spreadsheetIcon } from '@jupyterlab/ui-components';

import { CompareView } from '../components/compare/view';
import { Arrangement, CompareModel } from '../model/compare';
import { isReadable } from '../model/rules';
import { CommandIDs } from './ids';
import { addClusterCommand, Parts, textArgument } from './register';
import { Tabs } from './tabs';

/** `restorer` is null where there is no main area to restore tabs in. */
export function addCompareCommands(parts: Parts, restorer: ILayoutRestorer | null): void {
  const { app, dashboards, model, trans } = parts;
  const services = { commands: app.commands, model, dashboards, trans };
  const tabs = new Tabs<CompareView>(parts, 'compare', 'tab-after');
  const tracker = new WidgetTracker<MainAreaWidget<CompareView>>({
    namespace: 'dask-offload-comparisons',
  });

  const open = (name: string, saved?: Partial<Arrangement>): void => {
    const create = (): CompareView =>
      new CompareView(new CompareModel(model.api, name, saved), services);
    const tab = tabs.show(name, create, !saved);
    if (!tracker.has(tab)) {
      void tracker.add(tab);
      let last = tab.content.model.arrangement;
      tab.content.model.changed.connect(({ arrangement }) => {
        if (arrangement !== last) {
          last = arrangement;
          void tracker.save(tab);
        }
      });
    }
  };

  addClusterCommand(parts, CommandIDs.compareRuns, {
    label: trans.__('Compare Runs'),
    longLabel: trans.__('Compare Dask Runs'),
    caption: trans.__("Open a table of the runs' params and metrics, with their curves"),
    icon: spreadsheetIcon,
    appliesTo: isReadable,
    execute: ({ name }) => open(name),
  });

  // It asks the server nothing, so that it cannot hold up the page.
  app.commands.addCommand(CommandIDs.restoreComparison, {
    label: trans.__('Restore Comparison of Dask Runs'),
    execute: args =>
      open(textArgument(args, 'name') ?? '', (args.arrangement ?? {}) as Partial<Arrangement>),
  });

  void restorer?.restore(tracker, {
    command: CommandIDs.restoreComparison,
    args: ({ content: { model } }) => ({ name: model.cluster, arrangement: model.arrangement }),
    name: ({ content }) => content.model.cluster,
  });
}
