/** Commands on the remote kernels in which notebooks' offloaded cells run. Each takes a `kernel`. */

import { PathExt } from '@jupyterlab/coreutils';
import { ReadonlyPartialJSONObject } from '@lumino/coreutils';

import { Cluster, RemoteKernel } from '../api/types';
import { confirm } from '../components/confirm';
import { notebookOf, sessionOf } from '../model/notebooks';
import { isOurs } from '../model/rules';
import { CommandIDs } from './ids';
import { addClusterCommand, askWhich, Parts, textArgument } from './register';

export function addKernelCommands(parts: Parts): void {
  const { app, losses, model, trans } = parts;
  const { sessions } = app.serviceManager;
  const pathOf = (kernel: RemoteKernel): string => notebookOf(sessions, kernel, trans);

  const named = (args: ReadonlyPartialJSONObject): RemoteKernel | undefined =>
    model.find(textArgument(args, 'name') ?? '')?.kernels.find(({ id }) => id === args.kernel);

  const choose = async (
    { kernels }: Cluster,
    args: ReadonlyPartialJSONObject,
    title: string,
  ): Promise<RemoteKernel | undefined> => {
    if (args.kernel || kernels.length === 1) {
      return kernels.find(({ id }) => id === (args.kernel ?? id));
    }
    const items = kernels.map((kernel, index) => `${index + 1}. ${pathOf(kernel)}`);
    return kernels[items.indexOf((await askWhich(title, trans.__('Notebook'), items)) ?? '')];
  };

  app.commands.addCommand(CommandIDs.openNotebook, {
    label: args => {
      const kernel = named(args);
      return kernel ? PathExt.basename(pathOf(kernel)) : trans.__('Open Notebook of Remote Kernel');
    },
    caption: args => {
      const kernel = named(args);
      return kernel ? pathOf(kernel) : '';
    },
    isEnabled: args => {
      const kernel = named(args);
      return !!kernel && sessionOf(sessions, kernel)?.type === 'notebook';
    },
    execute: args => {
      const kernel = named(args);
      return kernel && app.commands.execute('docmanager:open', { path: pathOf(kernel) });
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
      const kernel = await choose(model.find(cluster.name) ?? cluster, args, trans.__('Restart'));
      if (!kernel) {
        return false;
      }
      const question = trans.__('Restart the remote kernel of %1?', pathOf(kernel));
      const agreed = await confirm(question, losses.ofRestart(kernel), trans.__('Restart'));
      return agreed && model.signalKernel(cluster.name, kernel.id, 'restart');
    },
  });
}
