/** What can be done with a cluster as it stands. The server has the last word. */

import { Cluster, Job } from '../api/types';

export const isLive = ({ state }: Cluster): boolean => state === 'starting' || state === 'running';

export const isAtRest = ({ state }: Cluster): boolean => state === 'stopped' || state === 'failed';

export const isReadable = (cluster: Cluster): boolean => cluster.resolved !== null;

export const isOurs = (cluster: Cluster): boolean => cluster.holder === null;

export const canChange = (cluster: Cluster): boolean =>
  isOurs(cluster) && isReadable(cluster) && cluster.state !== 'stopping';

export const isOver = ({ state }: Job): boolean => state === 'ended' || state === 'failed';

/** Whether news is due that a user would want to hear with the panel closed. */
export const isWaiting = (cluster: Cluster): boolean =>
  cluster.state === 'starting' ||
  cluster.jobs.some(({ state }) => state === 'pending' || state === 'starting');

/** From here on, the idle limit is a warning and no longer a remark. */
const STOP_WARNING_SECONDS = 300;

export const stopsSoon = ({ stops_in_seconds: seconds }: Cluster): boolean =>
  seconds !== null && seconds <= STOP_WARNING_SECONDS;

/** The live jobs and, until a later job runs, the last failure; and apart from them the rest. */
export function splitJobs(jobs: Job[]): { current: Job[]; earlier: Job[] } {
  const inOrder = [...jobs].sort((a, b) => Date.parse(a.submitted) - Date.parse(b.submitted));
  const lastOutcome = inOrder.filter(job => job.state === 'failed' || job.workers > 0).pop();
  const isCurrent = (job: Job): boolean => !isOver(job) || job === lastOutcome;
  return { current: inOrder.filter(isCurrent), earlier: inOrder.filter(job => !isCurrent(job)) };
}
