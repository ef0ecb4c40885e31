/** Commands that stage, stop and compare runs. Those that change one resolve to whether they did. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { FileBrowser, IFileBrowserFactory } from '@jupyterlab/filebrowser';
import { runIcon, spreadsheetIcon } from '@jupyterlab/ui-components';

import { problemsOf } from '../api/client';
import { Cluster, Problem } from '../api/types';
import { CompareView } from '../components/compare/view';
import { confirm } from '../components/confirm';
import { askRunOptions } from '../components/run-dialog';
import { CompareModel } from '../model/compare';
import { MAIN, poolsOf } from '../model/pools';
import { canChange, isAtRest, isOurs, isReadable } from '../model/rules';
import { NO_OPTIONS, RunOptions, stageFile } from '../model/run-options';
import { CommandIDs } from './ids';
import { addClusterCommand, Parts, textArgument } from './register';
import { Tabs } from './tabs';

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

  const localPath = (path: string): string => app.serviceManager.contents.localPath(path);

  const stagePlainly = async (name: string, paths: string[]): Promise<boolean> => {
    const runs = paths.map(path => ({ file: localPath(path) }));
    const body = runs.length > 1 ? runs : runs[0];
    return !!body && (await saveEdits(paths)) && model.act(name, () => api.stage(name, body));
  };

  /** By file, so that the next sweep begins as the last one. */
  const lastOptions = new Map<string, RunOptions>();

  /** It asks again, with what was typed, for as long as the server refuses. */
  const askAndStage = async ({ name, resolved }: Cluster, path: string): Promise<boolean> => {
    const all = resolved ? poolsOf(resolved) : [];
    const withGpus = all.flatMap(([pool, job]) => (job.gpus >= job.workers_per_job ? pool : []));
    const pools = all.length > 1 ? all.map(([pool]) => pool) : [];
    const about = {
      file: PathExt.basename(path),
      cluster: name,
      withGpus,
      pools,
    };
    for (let problems: Problem[] = []; ;) {
      const last = lastOptions.get(path) ?? NO_OPTIONS;
      const proposed = { ...last, pool: pools.includes(last.pool) ? last.pool : (pools[0] ?? '') };
      const options = await askRunOptions({ ...about, options: proposed, problems }, trans);
      if (options) {
        lastOptions.set(path, options);
      }
      if (!options || !(await saveEdits([path]))) {
        return false;
      }
      try {
        const gpu = options.gpu && withGpus.includes(options.pool || MAIN);
        await stageFile(api, name, localPath(path), { ...options, gpu });
        await model.refresh();
        return true;
      } catch (error) {
        problems = problemsOf(error);
      }
    }
  };

  addClusterCommand(parts, CommandIDs.runFile, {
    label: trans.__('Run on Cluster'),
    longLabel: trans.__('Run on Cluster'),
    caption: trans.__('Queue the file as a run or a sweep, and start the cluster if it is stopped'),
    icon: runIcon,
    isVisible: args => Boolean(args.path) || runnableIn(browsers?.tracker.currentWidget).length > 0,
    appliesTo: canChange,
    execute: async (chosen, args) => {
      const { name } = chosen;
      const path = textArgument(args, 'path');
      const paths = path ? [path] : runnableIn(browsers?.tracker.currentWidget);
      // Params are for one file, and a shortcut that names its file wants no question.
      const asked = !path && paths.length === 1 ? paths[0] : undefined;
      if (!(await (asked ? askAndStage(chosen, asked) : stagePlainly(name, paths)))) {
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
        if (run.state !== 'running' || (await confirm(question, [loss], trans.__('Stop')))) {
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
      model.act(name, () => api.runAgain(name, textArgument(args, 'run') ?? '')),
  });

  const comparisons = new Tabs(parts, 'compare', 'tab-after');

  addClusterCommand(parts, CommandIDs.compareRuns, {
    label: trans.__('Compare Runs'),
    longLabel: trans.__('Compare Dask Runs'),
    caption: trans.__("Open a table of the runs' params and metrics, with their curves"),
    icon: spreadsheetIcon,
    appliesTo: isReadable,
    execute: ({ name }) =>
      comparisons.show(name, () => new CompareView(new CompareModel(api, name), trans)),
  });
}
