/** A cluster's pools. */

import { Cluster, Job, Resolved, ResolvedPool } from '../api/types';

/** The pool that a spec's own fields describe. */
export const MAIN = 'main';

/** Each pool by its name, the main one first. */
export function poolsOf(resolved: Resolved): [string, ResolvedPool][] {
  return [[MAIN, resolved], ...Object.entries(resolved.pools ?? {})];
}

export const hasPools = (cluster: Cluster): boolean => cluster.pools.length > 0;

/** What was asked for that job. A stopped cluster may have lost its pool since. */
export function shapeOf(resolved: Resolved, job: Job): ResolvedPool {
  return poolsOf(resolved).find(([name]) => name === job.pool)?.[1] ?? resolved;
}

/** The path of a pool's field, as in a problem and in a PATCH. */
export const fieldOf = (pool: string, field: string): string =>
  pool === MAIN ? field : `pools.${pool}.${field}`;
