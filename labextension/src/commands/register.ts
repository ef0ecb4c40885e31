/** Helpers that the commands share: arguments, dialogs and choosing a cluster. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { InputDialog, Notification } from '@jupyterlab/apputils';
import { TranslationBundle } from '@jupyterlab/translation';
import { LabIcon } from '@jupyterlab/ui-components';
import { ReadonlyPartialJSONObject } from '@lumino/coreutils';

import { Cluster } from '../api/types';
import { ClusterPanel } from '../components/panel';
import { DashboardModel } from '../dashboard/model';
import { Inserter } from '../editor/inserter';
import { ClusterModel } from '../model/clusters';
import { Losses } from '../model/losses';
import { Settings } from '../settings';

/** What commands act on. */
export interface Parts {
  app: JupyterFrontEnd;
  trans: TranslationBundle;
  model: ClusterModel;
  dashboards: DashboardModel;
  settings: Settings;
  panel: ClusterPanel;
  inserter: Inserter;
  losses: Losses;
}

export interface ClusterCommand {
  /** On a card, where the cluster is known. */
  label: string;
  /** In the palette, and over the question of which cluster is meant. */
  longLabel: string;
  caption?: string;
  icon?: LabIcon;
  isVisible?: (args: ReadonlyPartialJSONObject) => boolean;
  appliesTo: (cluster: Cluster) => boolean;
  execute: (cluster: Cluster, args: ReadonlyPartialJSONObject) => unknown;
}

export function textArgument(args: ReadonlyPartialJSONObject, key: string): string | null {
  const value = args[key];
  return typeof value === 'string' ? value : null;
}

/** Null where the user cancels. */
export async function askWhich(
  title: string,
  label: string,
  items: string[],
  proposed = '',
): Promise<string | null> {
  const current = Math.max(0, items.indexOf(proposed));
  const { button, value } = await InputDialog.getItem({ title, label, items, current });
  return button.accept ? value : null;
}

/** Add a command that acts on one cluster: the one in its `name` argument, or one asked for. */
export function addClusterCommand(parts: Parts, id: string, command: ClusterCommand): void {
  const { app, model } = parts;
  app.commands.addCommand(id, {
    label: args => (args.name ? command.label : command.longLabel),
    caption: command.caption,
    icon: args => (args.isPalette ? undefined : command.icon),
    isVisible: command.isVisible,
    isEnabled: args => {
      const name = textArgument(args, 'name');
      const cluster = name === null ? undefined : model.find(name);
      // The list may be old while the panel is hidden, so only `execute` can tell for the palette.
      return !cluster || (command.appliesTo(cluster) && !model.isBusy(cluster.name));
    },
    execute: async args => {
      const cluster = await findCluster(parts, command, textArgument(args, 'name'));
      if (!cluster) {
        return false;
      }
      const outcome = await command.execute(cluster, args);
      if (model.refusal(cluster.name).length && outcome === false) {
        showRefusal(parts, cluster.name);
      }
      return outcome;
    },
  });
}

function showRefusal({ app, model, panel }: Parts, name: string): void {
  if (!panel.showsCards) {
    // They are hidden, or covered by a form that would lose what was typed.
    const messages = model.refusal(name).map(({ message }) => message);
    Notification.error(`${name}: ${messages.join(' ')}`, { autoClose: false });
  } else if (!panel.isVisible) {
    app.shell.activateById(panel.id);
  }
}

async function findCluster(
  { dashboards, model, panel, trans }: Parts,
  command: ClusterCommand,
  name: string | null,
): Promise<Cluster | undefined> {
  if (!panel.isVisible) {
    await model.refresh();
  }
  const names = (model.clusters ?? [])
    .filter(cluster => command.appliesTo(cluster) && (name === null || cluster.name === name))
    .map(cluster => cluster.name);
  if (!names.length) {
    const none = trans.__('%1: there is no cluster that this applies to.', command.longLabel);
    Notification.info(model.listError ?? none, { autoClose: 5000 });
    return undefined;
  }
  const chosen =
    names.length > 1
      ? await askWhich(command.longLabel, trans.__('Cluster'), names, dashboards.cluster?.name)
      : names[0];
  return chosen ? model.find(chosen) : undefined;
}
