/** Commands that change what a cluster does. Each resolves to whether it did. */

import { Notification } from '@jupyterlab/apputils';
import { deleteIcon, refreshIcon, runIcon, stopIcon } from '@jupyterlab/ui-components';

import { describeLoss } from '../model/describe';
import { canChange, isAtRest, isLive, isOurs } from '../model/rules';
import { CommandIDs } from './ids';
import { addClusterCommand, askWhich, confirm, Parts, textArgument } from './register';

export function addLifecycleCommands(parts: Parts): void {
  const { app, model, panel, trans } = parts;

  const mayEnd = async (
    name: string,
    question: string,
    label: string,
    isDeleted = false,
  ): Promise<boolean> => {
    // The card may be from before the cell that has just been run.
    await model.refresh();
    const cluster = model.find(name);
    const loss = cluster && describeLoss(cluster, trans, isDeleted);
    return !loss || confirm(question, loss, label);
  };

  addClusterCommand(parts, CommandIDs.start, {
    label: trans.__('Start'),
    longLabel: trans.__('Start Dask Cluster'),
    caption: trans.__('Start the cluster'),
    icon: runIcon,
    appliesTo: cluster => canChange(cluster) && isAtRest(cluster),
    execute: ({ name }) => model.start(name),
  });

  addClusterCommand(parts, CommandIDs.stop, {
    label: trans.__('Stop'),
    longLabel: trans.__('Stop Dask Cluster'),
    caption: trans.__('Cancel its jobs and keep its settings'),
    icon: stopIcon,
    // Even where another server holds it: if that one has died, this one may clean up.
    appliesTo: isLive,
    execute: async ({ name }) =>
      (await mayEnd(name, trans.__('Stop %1?', name), trans.__('Stop'))) && model.stop(name),
  });

  addClusterCommand(parts, CommandIDs.delete, {
    label: trans.__('Delete'),
    longLabel: trans.__('Delete Dask Cluster'),
    caption: trans.__('Stop the cluster and forget it'),
    icon: deleteIcon,
    appliesTo: () => true,
    alwaysAsks: true,
    execute: async ({ name }) =>
      (await mayEnd(name, trans.__('Delete %1?', name), trans.__('Delete'), true)) &&
      model.delete(name),
  });

  addClusterCommand(parts, CommandIDs.scale, {
    label: trans.__('Scale'),
    longLabel: trans.__('Scale Dask Cluster'),
    caption: trans.__('Change the number of jobs'),
    appliesTo: canChange,
    execute: ({ name }, { scaling, pool }) => {
      if (scaling !== undefined) {
        return model.scale(name, scaling, typeof pool === 'string' ? pool : undefined);
      }
      app.shell.activateById(panel.id);
      if (panel.showsCards) {
        panel.cards.scale(name);
      } else if (panel.form) {
        Notification.info(trans.__('Close the form to get back to the clusters.'), {
          autoClose: 5000,
        });
      } else {
        void app.commands.execute(CommandIDs.edit, { name });
      }
      return false;
    },
  });

  addClusterCommand(parts, CommandIDs.reload, {
    label: trans.__('Reload Modules'),
    longLabel: trans.__('Reload Modules on Dask Workers'),
    caption: trans.__('Load your edited modules on the workers, and keep the jobs'),
    icon: refreshIcon,
    appliesTo: cluster => isOurs(cluster) && cluster.state === 'running',
    execute: ({ name }) => model.act(name, () => model.api.reload(name)),
  });

  addClusterCommand(parts, CommandIDs.release, {
    label: trans.__('Release'),
    longLabel: trans.__('Release Dask Jobs'),
    caption: trans.__('Save what the idle jobs hold, and give them back'),
    appliesTo: cluster =>
      isOurs(cluster) && isLive(cluster) && cluster.jobs.some(job => job.state === 'running'),
    execute: async ({ name, jobs }, args) => {
      const ids = jobs.filter(job => job.held).map(job => job.id);
      const given = textArgument(args, 'job');
      if (!given && !ids.length) {
        return model.release(name, null);
      }
      const id =
        given ??
        (ids.length > 1 ? await askWhich(trans.__('Release'), trans.__('Job'), ids) : ids[0]);
      if (!id) {
        return false;
      }
      // Only what the store cannot take is lost.
      const held = jobs.find(job => job.id === id && job.held);
      const loss = trans.__('%1 What cannot be saved will be lost.', held?.explanation);
      const question = trans.__('Release job %1?', id);
      const agreed = !held || (await confirm(question, loss, trans.__('Release')));
      return agreed && model.release(name, id);
    },
  });
}
