/** Which of a cluster's jobs a card shows, and how it keeps hundreds of them short. */

import { Cluster, GpuUse, Job } from '../api/types';
import { shapeOf } from './pools';
import { isOver } from './rules';

const SMALLEST_GROUP = 4;
const MOST_ROWS_IN_SIGHT = 8;
const MOST_RANGES = 3;

/** One job, or several of which the same can be said. */
export type JobRow = [Job, ...Job[]];

export interface JobRows {
  /** The live jobs and, until a later job runs, the last failure. */
  current: JobRow[];
  /** Those of them that a card has no room for. */
  more: JobRow[];
  earlier: Job[];
}

function likeness(job: Job): string {
  if (job.held || isOver(job)) {
    return job.id;
  }
  // Running jobs flit between busy and idle, which must not tear their group apart.
  return job.state === 'running' ? job.state : `${job.state} ${job.explanation}`;
}

function group(jobs: Job[]): JobRow[] {
  const groups = new Map<string, JobRow>();
  for (const job of jobs) {
    const key = likeness(job);
    const row = groups.get(key);
    if (row) {
      row.push(job);
    } else {
      groups.set(key, [job]);
    }
  }
  return [...groups.values()].flatMap(row =>
    row.length < SMALLEST_GROUP ? row.map((job): JobRow => [job]) : [row],
  );
}

/** A cluster that `isStopped` has nothing left to act on. */
export function arrangeJobs(jobs: Job[], isStopped = false): JobRows {
  const inOrder = jobs
    .map(job => ({ job, at: Date.parse(job.submitted) }))
    .sort((a, b) => a.at - b.at)
    .map(({ job }) => job);
  const lastOutcome = inOrder.filter(job => job.state === 'failed' || job.workers > 0).pop();
  const isCurrent = (job: Job): boolean => !isOver(job) || (job === lastOutcome && !isStopped);
  const current = group(inOrder.filter(isCurrent));
  const more = current.splice(MOST_ROWS_IN_SIGHT);
  return { current, more, earlier: inOrder.filter(job => !isCurrent(job)) };
}

/** `4812_0–199, 4815`. */
export function listIds(jobs: { id: string }[]): string {
  const ranges: { array: string; first: number; last: number }[] = [];
  for (const { id } of jobs) {
    const [, array = id, digits] = /^(.*?)(\d+)$/.exec(id) ?? [];
    const [index, range] = [Number(digits), ranges[ranges.length - 1]];
    if (range?.array === array && range.last + 1 === index) {
      range.last = index;
    } else {
      ranges.push({ array, first: index, last: index });
    }
  }
  const texts = ranges
    .slice(0, MOST_RANGES)
    .map(({ array, first, last }) =>
      Number.isNaN(first) ? array : `${array}${first}${last > first ? `–${last}` : ''}`,
    );
  return [...texts, ...(ranges.length > MOST_RANGES ? ['…'] : [])].join(', ');
}

/** What the user holds and waits for, over all clusters. */
export function countJobs(
  clusters: readonly Cluster[],
): Record<'held' | 'gpus' | 'waiting', number> {
  const counts = { held: 0, gpus: 0, waiting: 0 };
  for (const { jobs, resolved } of clusters) {
    for (const job of jobs) {
      if (job.state === 'pending') {
        counts.waiting++;
      } else if (!isOver(job)) {
        counts.held++;
        const shape = resolved && shapeOf(resolved, job);
        counts.gpus += shape ? shape.nodes * shape.gpus : 0;
      }
    }
  }
  return counts;
}

/** Several GPUs as one: their mean use, their summed memory, and how long all have been idle. */
export function poolGpus(gpus: GpuUse[]): Omit<GpuUse, 'id'> {
  const fold = (
    key: Exclude<keyof GpuUse, 'id' | 'name'>,
    combine: (a: number, b: number) => number,
  ): number | null => {
    const values = gpus.flatMap(gpu => gpu[key] ?? []);
    return values.length && values.length === gpus.length
      ? values.reduce((a, b) => combine(a, b))
      : null;
  };
  const sum = (a: number, b: number): number => a + b;
  const use = fold('utilization', sum);
  return {
    name: gpus[0]?.name ?? null,
    utilization: use && Math.round(use / gpus.length),
    memory_used_bytes: fold('memory_used_bytes', sum),
    memory_total_bytes: fold('memory_total_bytes', sum),
    idle_seconds: fold('idle_seconds', Math.min),
  };
}
