/** Commands on the remote kernels in which notebooks' offloaded cells run. Each takes a `kernel`. */

import { PathExt } from '@jupyterlab/coreutils';
import { Session } from '@jupyterlab/services';
import { ReadonlyPartialJSONObject } from '@lumino/coreutils';

import { Cluster, RemoteKernel } from '../api/types';
import { isOurs } from '../model/rules';
import { CommandIDs } from './ids';
import { addClusterCommand, askWhich, confirm, Parts, textArgument } from './register';

export function addKernelCommands(parts: Parts): void {
  const { app, model, trans } = parts;

  /** Jupyter's sessions know the path as it is now, and the kernel only as it was at its start. */
  const sessionOf = ({ kernel_id: id }: RemoteKernel): Session.IModel | undefined => {
    const sessions = [...app.serviceManager.sessions.running()].filter(
      ({ kernel }) => kernel?.id === id,
    );
    return sessions.find(({ type }) => type === 'notebook') ?? sessions[0];
  };
  const pathOf = (kernel: RemoteKernel): string =>
    sessionOf(kernel)?.path ?? kernel.notebook ?? trans.__('Unnamed kernel');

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
      return !!kernel && sessionOf(kernel)?.type === 'notebook';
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
      const loss = [
        kernel.busy && trans.__('Its running cell will be cut off.'),
        kernel.variables > 0 &&
          trans._n(
            '%1 variable is only there, and will be lost unless it has been saved.',
            '%1 variables are only there, and will be lost unless they have been saved.',
            kernel.variables,
          ),
      ]
        .filter(Boolean)
        .join(' ');
      const question = trans.__('Restart the remote kernel of %1?', pathOf(kernel));
      const agreed = !loss || (await confirm(question, loss, trans.__('Restart')));
      return agreed && model.signalKernel(cluster.name, kernel.id, 'restart');
    },
  });
}
