/** Commands that show or use a cluster and leave it as it is. */

import { codeIcon, copyIcon, refreshIcon, textEditorIcon } from '@jupyterlab/ui-components';

import { LogSource } from '../api/client';
import { copyCode } from '../components/clipboard';
import { LogView } from '../components/log';
import { LogModel } from '../model/log';
import { isReadable } from '../model/rules';
import { CommandIDs } from './ids';
import { addClusterCommand, Parts, textArgument } from './register';
import { Tabs } from './tabs';

export function addUseCommands(parts: Parts): void {
  const { app, inserter, model, panel, settings, trans } = parts;

  app.commands.addCommand(CommandIDs.showPanel, {
    label: args => (args.isMenu ? trans.__('Dask Clusters') : trans.__('Show Dask Clusters')),
    execute: () => app.shell.activateById(panel.id),
  });

  app.commands.addCommand(CommandIDs.refresh, {
    label: trans.__('Refresh Dask Clusters'),
    caption: trans.__('Refresh the clusters, and ask the site what it offers'),
    icon: args => (args.isPalette ? undefined : refreshIcon),
    execute: async () => {
      await Promise.all([model.refresh(), model.loadSite(true)]);
    },
  });

  addClusterCommand(parts, CommandIDs.insertCode, {
    label: trans.__('Insert Code'),
    longLabel: trans.__('Insert Dask Client Code'),
    caption: trans.__('Insert the code that connects to the cluster'),
    icon: codeIcon,
    appliesTo: isReadable,
    execute: cluster => model.attempt(cluster.name, () => inserter.insertClient(cluster)),
  });

  addClusterCommand(parts, CommandIDs.insertCell, {
    label: trans.__('Insert Offloaded Cell'),
    longLabel: trans.__('Insert Cell That Runs on a Dask Cluster'),
    caption: trans.__('Insert a cell that runs on the cluster'),
    appliesTo: isReadable,
    execute: cluster => model.attempt(cluster.name, () => inserter.insertCell(cluster)),
  });

  addClusterCommand(parts, CommandIDs.insertFunction, {
    label: trans.__('Insert Offloaded Function'),
    longLabel: trans.__('Insert Function That Runs on a Dask Cluster'),
    caption: trans.__('Insert a function that runs on the cluster'),
    appliesTo: isReadable,
    execute: cluster => model.attempt(cluster.name, () => inserter.insertFunction(cluster)),
  });

  app.commands.addCommand(CommandIDs.connectKernels, {
    label: trans.__('Connect Kernels to the Selected Dask Cluster'),
    isToggled: () => settings.get('connectKernels'),
    execute: () => settings.set('connectKernels', !settings.get('connectKernels')),
  });

  app.commands.addCommand(CommandIDs.hideClusters, {
    label: trans.__('Hide Dask Clusters'),
    caption: trans.__("Leave only the dashboard's controls in the panel"),
    isToggled: () => settings.get('hideClusters'),
    execute: () => settings.set('hideClusters', !settings.get('hideClusters')),
  });

  addClusterCommand(parts, CommandIDs.copyJobqueue, {
    label: trans.__('Copy as SLURMCluster'),
    longLabel: trans.__('Copy Dask Cluster as SLURMCluster'),
    caption: trans.__('Copy dask-jobqueue code that asks for the same job'),
    icon: copyIcon,
    appliesTo: cluster => cluster.resolved?.kind === 'slurm',
    execute: ({ name, spec }) =>
      model.attempt(name, async () => copyCode((await model.api.exportJobqueue(spec)).code, trans)),
  });

  // Below the notebook, so that both are in sight.
  const logs = new Tabs(parts, 'log', 'split-bottom');

  const openLog = (name: string, source: LogSource): void =>
    void logs.show(
      JSON.stringify([name, source]),
      () => new LogView(new LogModel(model.api, name, source), trans),
    );

  addClusterCommand(parts, CommandIDs.showLog, {
    label: trans.__('Show Scheduler Log'),
    longLabel: trans.__('Show Dask Scheduler Log'),
    icon: textEditorIcon,
    appliesTo: isReadable,
    execute: ({ name }, args) =>
      openLog(name, {
        job: textArgument(args, 'job'),
        run: textArgument(args, 'run'),
        rank: textArgument(args, 'rank'),
      }),
  });
}
