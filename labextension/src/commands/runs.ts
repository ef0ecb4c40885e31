/** Commands that stage, stop and delete runs. Each resolves to whether it did. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { FileBrowser, IFileBrowserFactory } from '@jupyterlab/filebrowser';
import { runIcon } from '@jupyterlab/ui-components';
import { ReadonlyPartialJSONObject } from '@lumino/coreutils';

import { problemsOf, RunSelection } from '../api/client';
import { Cluster, Problem } from '../api/types';
import { confirm } from '../components/confirm';
import { askRunOptions } from '../components/run-dialog';
import { listIds } from '../model/jobs';
import { MAIN, poolsOf } from '../model/pools';
import { canChange, isAtRest, isOurs } from '../model/rules';
import { countRuns, NO_OPTIONS, RunOptions, stageFile } from '../model/run-options';
import { CommandIDs } from './ids';
import { addClusterCommand, Parts, textArgument } from './register';

const RUNNABLE = /\.(py|sh|ipynb)$/;
/** From here on it asks, since Run may be pressed before the dialog has shown its count. */
const MANY_RUNS = 50;

interface SelectionCommand {
  label: string;
  longLabel: string;
  caption: string;
  /** Whether runs that have ended are left out of a sweep's count. */
  onlyLive: boolean;
  question: (count: number) => string;
  losses: (which: string) => string[];
  act: (name: string, selection: RunSelection) => Promise<unknown>;
}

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
      count: (options: RunOptions) => countRuns(api, name, localPath(path), options),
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
        const count = await about.count(options);
        const effect = trans.__('%1 will run once for each, on %2.', about.file, name);
        const question = trans.__('Stage %1 runs?', count.toLocaleString());
        if (count >= MANY_RUNS && !(await confirm(question, [effect], trans.__('Stage')))) {
          problems = [];
          continue;
        }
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

  /** The runs in the argument `runs`, or those of `sweep`, with words for a question about them. */
  const selected = async (
    name: string,
    args: ReadonlyPartialJSONObject,
    onlyLive: boolean,
  ): Promise<{ selection: RunSelection; count: number; which: string }> => {
    const sweep = textArgument(args, 'sweep');
    if (sweep === null) {
      const ids = [args.runs ?? []].flat().map(String);
      ids.sort((a, b) => Number(a) - Number(b));
      const which = trans._n('Run %2', 'Runs %2', ids.length, listIds(ids.map(id => ({ id }))));
      return { selection: { ids }, count: ids.length, which };
    }
    const counts = await api.sweepCounts(name, sweep);
    const counted = onlyLive ? [counts?.staged, counts?.running] : Object.values(counts ?? {});
    const count = counted.reduce((sum: number, each) => sum + (each ?? 0), 0);
    return { selection: { sweep }, count, which: trans.__('Sweep %1', sweep) };
  };

  /** It asks first, with the count. */
  const addForSelection = (id: string, command: SelectionCommand): void =>
    addClusterCommand(parts, id, {
      ...command,
      appliesTo: isOurs,
      execute: ({ name }, args) =>
        model.act(name, async () => {
          const { selection, count, which } = await selected(name, args, command.onlyLive);
          const { label, losses, question } = command;
          if (count && (await confirm(question(count), losses(which), label))) {
            await command.act(name, selection);
          }
        }),
    });

  addForSelection(CommandIDs.stopRuns, {
    label: trans.__('Stop'),
    longLabel: trans.__('Stop Dask Runs'),
    caption: trans.__('End those that run, and start none of the others'),
    onlyLive: true,
    question: count => trans._n('Stop %1 run?', 'Stop %1 runs?', count),
    losses: which => [trans.__('%1: what a running one has not saved will be lost.', which)],
    act: (name, selection) => api.stopRuns(name, selection),
  });

  addForSelection(CommandIDs.deleteRuns, {
    label: trans.__('Delete'),
    longLabel: trans.__('Delete Dask Runs'),
    caption: trans.__('Stop and forget, with the log and the metrics'),
    onlyLive: false,
    question: count => trans._n('Delete %1 run?', 'Delete %1 runs?', count),
    losses: which => [
      trans.__('%1: logs, params and metrics will be lost.', which),
      trans.__('A run that has not ended is stopped. The files that runs wrote stay.'),
    ],
    act: async (name, selection) => {
      const { running } = await api.deleteRuns(name, selection);
      if (running.length) {
        const ids = listIds(running.map(id => ({ id })));
        throw new Error(trans.__('These runs have not ended yet: %1. Try again.', ids));
      }
    },
  });
}
