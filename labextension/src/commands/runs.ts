/** Commands that stage and stop runs. Each resolves to whether it did. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import { FileBrowser, IFileBrowserFactory } from '@jupyterlab/filebrowser';
import { runIcon } from '@jupyterlab/ui-components';

import { copyOf } from '../model/runs';
import { canChange, isAtRest, isOurs } from '../model/rules';
import { CommandIDs } from './ids';
import { addClusterCommand, confirm, Parts, textArgument } from './register';

const RUNNABLE = /\.(py|sh|ipynb)$/;

function runnableIn(browser: FileBrowser | null | undefined): string[] {
  return [...(browser?.selectedItems() ?? [])]
    .filter(({ path, type }) => type !== 'directory' && RUNNABLE.test(path))
    .map(({ path }) => path);
}

export function addRunCommands(parts: Parts, browsers: IFileBrowserFactory | null): void {
  const { app, model, panel, trans } = parts;
  const { api } = model;

  /** A run reads the file on disk. False where the user would rather not go on. */
  const saveEdits = async (paths: string[]): Promise<boolean> => {
    const documents = browsers?.tracker.currentWidget?.model.manager;
    const edited = paths
      .flatMap(path => documents?.findWidget(path, null)?.context ?? [])
      .filter(context => context.model.dirty);
    if (!edited.length) {
      return true;
    }
    const { button } = await showDialog({
      title: trans.__('Save before running?'),
      body: trans.__('There are unsaved changes in %1.', edited.map(({ path }) => path).join(', ')),
      buttons: [Dialog.cancelButton(), Dialog.okButton({ label: trans.__('Save and Run') })],
    });
    if (button.accept) {
      await Promise.all(edited.map(context => context.save()));
    }
    return button.accept;
  };

  addClusterCommand(parts, CommandIDs.runFile, {
    label: trans.__('Run on Cluster'),
    longLabel: trans.__('Run on Cluster'),
    caption: trans.__('Queue the file as a run, and start the cluster if it is stopped'),
    icon: runIcon,
    isVisible: args => Boolean(args.path) || runnableIn(browsers?.tracker.currentWidget).length > 0,
    appliesTo: canChange,
    execute: async ({ name }, args) => {
      const path = textArgument(args, 'path');
      const paths = path ? [path] : runnableIn(browsers?.tracker.currentWidget);
      if (!paths.length || !(await saveEdits(paths))) {
        return false;
      }
      const runs = paths.map(path => ({ file: app.serviceManager.contents.localPath(path) }));
      if (
        !(await model.act(name, () => api.stage(name, runs.length > 1 ? runs : (runs[0] ?? []))))
      ) {
        return false;
      }
      app.shell.activateById(panel.id);
      panel.cards.showRuns(name, true);
      const cluster = model.find(name);
      return cluster && isAtRest(cluster) ? model.start(name) : true;
    },
  });

  addClusterCommand(parts, CommandIDs.stopRun, {
    label: trans.__('Stop'),
    longLabel: trans.__('Stop Dask Run'),
    caption: trans.__('End the run and every process that it started'),
    appliesTo: isOurs,
    execute: ({ name }, args) =>
      model.act(name, async () => {
        const run = await api.run(name, textArgument(args, 'run') ?? '');
        const question = trans.__('Stop run %1?', run.id);
        const loss = trans.__('%1 is running. What it has not saved will be lost.', run.name);
        if (run.state !== 'running' || (await confirm(question, loss, trans.__('Stop')))) {
          await api.stopRun(name, run.id);
        }
      }),
  });

  addClusterCommand(parts, CommandIDs.runAgain, {
    label: trans.__('Run Again'),
    longLabel: trans.__('Repeat Dask Run'),
    caption: trans.__('Stage a copy of the run'),
    appliesTo: isOurs,
    execute: ({ name }, args) =>
      model.act(name, async () =>
        api.stage(name, copyOf(await api.run(name, textArgument(args, 'run') ?? ''))),
      ),
  });
}
