/** What Run on Cluster asks, and the request that the answers make. */

import { Api } from '../api/client';

/** As typed. Only the server judges it. */
export interface RunOptions {
  arguments: string;
  /** One NAME=VALUES a line. */
  sets: string;
  trials: string;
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
  pool: '',
  gpu: true,
  snapshot: false,
  resume: false,
};

/** Stage the file: once, or once for each trial. */
export function stageFile(
  api: Api,
  cluster: string,
  file: string,
  options: RunOptions,
): Promise<unknown> {
  const shared = {
    file,
    ...(options.pool && { pool: options.pool }),
    ...(options.gpu && { resources: { GPU: 1 } }),
    ...(options.snapshot && { snapshot: true }),
    ...(options.resume && { resume: true }),
  };
  const sets = options.sets.split('\n').filter(line => line.trim());
  const [words, trials] = [options.arguments.trim(), options.trials.trim()];
  return sets.length || words || trials
    ? api.sweep(cluster, { ...shared, arguments: words, sets, trials: trials || null })
    : api.stage(cluster, shared);
}
