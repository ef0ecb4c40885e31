/** Commands that change what a cluster does. Each resolves to whether it did. */

import { Notification } from '@jupyterlab/apputils';
import { deleteIcon, refreshIcon, runIcon, stopIcon } from '@jupyterlab/ui-components';

import { Cluster } from '../api/types';
import { confirm } from '../components/confirm';
import { MAIN } from '../model/pools';
import { canChange, isAtRest, isLive, isOurs } from '../model/rules';
import { CommandIDs } from './ids';
import { addClusterCommand, askWhich, Parts, textArgument } from './register';

export function addLifecycleCommands(parts: Parts): void {
  const { app, losses, model, panel, trans } = parts;

  /** The card may be from before the cell that has just been run. */
  const asItIsNow = async (cluster: Cluster): Promise<Cluster> => {
    await model.refresh();
    return model.find(cluster.name) ?? cluster;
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
    execute: async cluster => {
      const { name } = cluster;
      const lost = losses.ofStop(await asItIsNow(cluster));
      return (
        (await confirm(trans.__('Stop %1?', name), lost, trans.__('Stop'))) && model.stop(name)
      );
    },
  });

  addClusterCommand(parts, CommandIDs.delete, {
    label: trans.__('Delete'),
    longLabel: trans.__('Delete Dask Cluster'),
    caption: trans.__('Stop the cluster and forget it'),
    icon: deleteIcon,
    appliesTo: () => true,
    execute: async cluster => {
      const { name } = cluster;
      const lost = losses.ofDelete(await asItIsNow(cluster));
      const agreed = await confirm(trans.__('Delete %1?', name), lost, trans.__('Delete'));
      return agreed && model.delete(name);
    },
  });

  addClusterCommand(parts, CommandIDs.scale, {
    label: trans.__('Scale'),
    longLabel: trans.__('Scale Dask Cluster'),
    caption: trans.__('Change the number of jobs'),
    appliesTo: canChange,
    execute: async (cluster, args) => {
      const { name } = cluster;
      if (args.scaling !== undefined) {
        const pool = textArgument(args, 'pool') ?? MAIN;
        const lost = losses.ofScaling(await asItIsNow(cluster), pool, args.scaling);
        const agreed = await confirm(trans.__('Scale %1 down?', name), lost, trans.__('Scale'));
        return agreed && model.scale(name, args.scaling, pool);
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
    execute: async (shown, args) => {
      const cluster = await asItIsNow(shown);
      const { name, jobs } = cluster;
      const label = trans.__('Release');
      const ids = jobs.filter(job => job.held).map(job => job.id);
      const given = textArgument(args, 'job');
      if (!given && !ids.length) {
        const question = trans.__('Release the idle jobs of %1?', name);
        const agreed = await confirm(question, losses.ofReleasingIdle(cluster), label);
        return agreed && model.release(name, null);
      }
      const id = given ?? (ids.length > 1 ? await askWhich(label, trans.__('Job'), ids) : ids[0]);
      if (!id) {
        return false;
      }
      const job = jobs.find(each => each.id === id);
      const lost = job ? losses.ofRelease(cluster, job) : [];
      const agreed = await confirm(trans.__('Release job %1?', id), lost, label);
      return agreed && model.release(name, id);
    },
  });
}
