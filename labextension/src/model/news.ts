/** Decides which changes to a cluster deserve a notification. */

import { Cluster } from '../api/types';
import { isLive, stopsSoon } from './rules';

/** A change that deserves a notification. */
export type News =
  | { type: 'failed'; cluster: Cluster }
  | { type: 'stops-soon'; cluster: Cluster }
  | { type: 'wait-ended'; cluster: Cluster; waitedSeconds: number };

/** Compare two sightings of one cluster. */
export function findNews(before: Cluster, cluster: Cluster, now: number): News | null {
  if (cluster.state === 'failed') {
    return before.state === 'failed' ? null : { type: 'failed', cluster };
  }
  // A job that joins running ones, such as a successor, ends nobody's wait.
  if (before.workers === 0 && cluster.workers > 0) {
    const awaited = before.jobs.find(
      ({ id, state }) =>
        (state === 'pending' || state === 'starting') &&
        cluster.jobs.some(job => job.id === id && job.workers > 0),
    );
    if (awaited) {
      const waitedSeconds = (now - Date.parse(awaited.submitted)) / 1000;
      return { type: 'wait-ended', cluster, waitedSeconds };
    }
  }
  // Only on the way down: a short limit would otherwise be announced after every cell.
  const drewNear = before.stops_in_seconds !== null && !stopsSoon(before) && stopsSoon(cluster);
  return drewNear && cluster.results > 0 ? { type: 'stops-soon', cluster } : null;
}

/** Whether news is still true of its cluster as that is now. One that was deleted is undefined. */
export function stillHolds(type: News['type'], cluster: Cluster | undefined): boolean {
  const tests = {
    failed: ({ state }: Cluster) => state === 'failed',
    'stops-soon': stopsSoon,
    'wait-ended': isLive,
  };
  return cluster !== undefined && tests[type](cluster);
}
