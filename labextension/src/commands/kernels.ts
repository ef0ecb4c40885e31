/** Commands on the remote kernels in which notebooks' offloaded cells run, and on those cells. */

import { PathExt } from '@jupyterlab/coreutils';
import { ReadonlyPartialJSONObject } from '@lumino/coreutils';

import { Cluster, RemoteKernel } from '../api/types';
import { confirm } from '../components/confirm';
import { showCell } from '../editor/cells';
import { queuesOf } from '../model/background';
import { fileOf, notebookOf, OfNotebook } from '../model/notebooks';
import { isOurs } from '../model/rules';
import { CommandIDs } from './ids';
import { addClusterCommand, askWhich, Parts, textArgument } from './register';

export function addKernelCommands(parts: Parts): void {
  const { app, losses, model, trans } = parts;
  const { sessions } = app.serviceManager;
  const pathOf = (owned: OfNotebook): string => notebookOf(sessions, owned, trans);

  const named = (args: ReadonlyPartialJSONObject): OfNotebook | undefined => {
    const cluster = model.find(textArgument(args, 'name') ?? '');
    const cell = cluster?.background.find(({ id }) => id === args.cell);
    return cell ?? cluster?.kernels.find(({ id }) => id === args.kernel);
  };

  const askWhose = async <T extends OfNotebook>(
    all: T[],
    title: string,
  ): Promise<T | undefined> => {
    if (all.length < 2) {
      return all[0];
    }
    const items = all.map((each, index) => `${index + 1}. ${pathOf(each)}`);
    return all[items.indexOf((await askWhich(title, trans.__('Notebook'), items)) ?? '')];
  };

  const choose = (
    { kernels }: Cluster,
    args: ReadonlyPartialJSONObject,
    title: string,
  ): Promise<RemoteKernel | undefined> =>
    askWhose(
      kernels.filter(({ id }) => id === (args.kernel ?? id)),
      title,
    );

  app.commands.addCommand(CommandIDs.openNotebook, {
    label: args => {
      const owned = named(args);
      return owned ? PathExt.basename(pathOf(owned)) : trans.__('Open Notebook of Remote Kernel');
    },
    caption: args => {
      const owned = named(args);
      return owned ? pathOf(owned) : '';
    },
    isEnabled: args => {
      const owned = named(args);
      return !!owned && fileOf(sessions, owned) !== null;
    },
    execute: args => {
      const owned = named(args);
      return owned && showCell(app.commands, pathOf(owned), owned.cell_id);
    },
  });

  addClusterCommand(parts, CommandIDs.cancelCells, {
    label: trans.__('Cancel'),
    longLabel: trans.__('Cancel Background Cells on Dask Cluster'),
    caption: trans.__("Interrupt this notebook's cells in the background"),
    appliesTo: cluster => isOurs(cluster) && queuesOf(cluster).length > 0,
    execute: async (cluster, args) => {
      const queues = queuesOf(cluster).filter(([{ queue }]) => queue === (args.queue ?? queue));
      const first = await askWhose(
        queues.map(([cell]) => cell),
        trans.__('Cancel'),
      );
      if (!first) {
        return false;
      }
      const cells = queues.flat().filter(({ queue }) => queue === first.queue);
      const question = trans.__('Cancel the background cells of %1?', pathOf(first));
      const agreed = await confirm(question, losses.ofCells(cells), trans.__('Interrupt'));
      return (
        agreed && model.act(cluster.name, () => model.api.cancelCells(cluster.name, first.queue))
      );
    },
  });

  const appliesTo = (cluster: Cluster): boolean => isOurs(cluster) && cluster.kernels.length > 0;

  addClusterCommand(parts, CommandIDs.interruptKernel, {
    label: trans.__('Interrupt'),
    longLabel: trans.__('Interrupt Remote Kernel on Dask Cluster'),
    caption: trans.__('Interrupt the cell that is running there'),
    appliesTo,
    execute: async (cluster, args) => {
      const kernel = await choose(cluster, args, trans.__('Interrupt'));
      return !!kernel && model.signalKernel(cluster.name, kernel.id, 'interrupt');
    },
  });

  addClusterCommand(parts, CommandIDs.restartKernel, {
    label: trans.__('Restart'),
    longLabel: trans.__('Restart Remote Kernel on Dask Cluster'),
    caption: trans.__("Free its memory. The notebook's own variables stay"),
    appliesTo,
    execute: async (cluster, args) => {
      // The card may be from before the cell that has just been run.
      await model.refresh();
      const fresh = model.find(cluster.name) ?? cluster;
      const kernel = await choose(fresh, args, trans.__('Restart'));
      if (!kernel) {
        return false;
      }
      const question = trans.__('Restart the remote kernel of %1?', pathOf(kernel));
      const agreed = await confirm(question, losses.ofRestart(fresh, kernel), trans.__('Restart'));
      return agreed && model.signalKernel(cluster.name, kernel.id, 'restart');
    },
  });
}
