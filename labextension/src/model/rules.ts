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

/** From here on, the server's warnings announce the idle limit. */
const STOP_WARNING_SECONDS = 600;

export const stopsSoon = ({ stops_in_seconds: seconds }: Cluster): boolean =>
  seconds !== null && seconds <= STOP_WARNING_SECONDS;

/** Of a run. */
export const isUnfinished = (state: unknown): boolean => state === 'staged' || state === 'running';
