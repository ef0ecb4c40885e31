/** What Run on Cluster asks, and the request that the answers make. */

import { TranslationBundle } from '@jupyterlab/translation';

import { Api } from '../api/client';
import { Run, RunRequest } from '../api/types';

/** As typed. Only the server judges it. */
export interface RunOptions {
  arguments: string;
  /** One NAME=VALUES a line. */
  sets: string;
  trials: string;
  /** A number or `all`. Empty for one plain process. */
  ranks: string;
  /** Empty on a cluster without pools. */
  pool: string;
  gpu: boolean;
  snapshot: boolean;
  resume: boolean;
}

export const NO_OPTIONS: RunOptions = {
  arguments: '',
  sets: '',
  trials: '',
  ranks: '',
  pool: '',
  gpu: true,
  snapshot: false,
  resume: false,
};

const sharedOf = (file: string, options: RunOptions): Partial<RunRequest> => ({
  file,
  ...(options.pool && { pool: options.pool }),
  ...(options.ranks.trim()
    ? { ranks: options.ranks.trim() as RunRequest['ranks'] }
    : options.gpu && { resources: { GPU: 1 } }),
  ...(options.snapshot && { snapshot: true }),
  ...(options.resume && { resume: true }),
});

/** Null where the file is just to be run. */
function sweepOf(file: string, options: RunOptions): object | null {
  const sets = options.sets.split('\n').filter(line => line.trim());
  const [words, trials] = [options.arguments.trim(), options.trials.trim()];
  return sets.length || words || trials
    ? { ...sharedOf(file, options), arguments: words, sets, trials: trials || null }
    : null;
}

/** Null for a run that has none. */
export function describeRanks(run: Run, trans: TranslationBundle): string | null {
  const ranks = run.world_size ?? run.ranks;
  if (typeof ranks === 'number') {
    return trans._n('%1 rank', '%1 ranks', ranks);
  }
  return ranks ? trans.__('all ranks') : null;
}

/** How many runs `stageFile` would stage. It rejects for params that the server refuses. */
export async function countRuns(
  api: Api,
  cluster: string,
  file: string,
  options: RunOptions,
): Promise<number> {
  const sweep = sweepOf(file, options);
  return sweep ? api.countSweep(cluster, sweep) : 1;
}

/** Stage the file: once, or once for each trial. */
export function stageFile(
  api: Api,
  cluster: string,
  file: string,
  options: RunOptions,
): Promise<unknown> {
  const sweep = sweepOf(file, options);
  return sweep ? api.sweep(cluster, sweep) : api.stage(cluster, sharedOf(file, options));
}
