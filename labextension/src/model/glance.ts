/** What a folded card says: what its cluster holds, for how long, and what needs the user. */

import { TranslationBundle } from '@jupyterlab/translation';

import { Attention, Cluster, Job, Resolved, ResolvedPool } from '../api/types';
import { describeJobSize } from './describe';
import { formatBytes, formatDuration, formatWait, joinFacts, resolvedSeconds } from './format';
import { poolsOf, shapeOf } from './pools';
import { isOver } from './rules';

/** Two lines, which every state fills, so that a card keeps its height. */
export interface Glance {
  holds: string;
  time: string;
  /** How much of its walltime is left to the job that ends first. */
  shareLeft: number | null;
}

const isPending = (job: Job): boolean => job.state === 'pending';

/** The one thing that tells such a job from others: its GPUs, or else its cores. */
function describeKey(jobs: ResolvedPool[], trans: TranslationBundle): string {
  return describeJobSize(jobs, trans)[0] ?? '';
}

/** Of the jobs that are held, and not being given back. */
function timeLeft(
  jobs: Job[],
  resolved: Resolved,
  trans: TranslationBundle,
): Omit<Glance, 'holds'> {
  const left = Math.min(...jobs.map(job => job.seconds_left ?? Infinity));
  const first = jobs.find(job => job.seconds_left === left);
  if (first) {
    const walltime = resolvedSeconds(shapeOf(resolved, first).walltime ?? '');
    const time = trans.__('%1 left', formatDuration(left, trans));
    return { time, shareLeft: walltime ? left / walltime : null };
  }
  // A job's end is only known once it runs.
  const isKnown = jobs.some(job => job.state === 'running');
  const time = isKnown ? trans.__('No time limit') : trans.__('Starting');
  return { time: jobs.length ? time : trans.__('Being given back'), shareLeft: null };
}

const canGetJobs = ({ scaling }: ResolvedPool): boolean =>
  (scaling.mode === 'fixed' ? scaling.jobs : scaling.maximum) > 0;

export function glance(cluster: Cluster, now: number, trans: TranslationBundle): Glance {
  const { jobs, resolved, stored } = cluster;
  const held = jobs.filter(job => !isPending(job) && !isOver(job));
  const waiting = jobs.filter(isPending);
  if (!resolved) {
    return { holds: trans.__('No job'), time: '', shareLeft: null };
  }
  const shapes = (some: Job[]): ResolvedPool[] => some.map(job => shapeOf(resolved, job));
  if (held.length) {
    const size = describeJobSize(shapes(held), trans);
    const staying = cluster.state === 'stopping' ? [] : held.filter(j => j.state !== 'draining');
    return {
      holds: waiting.length
        ? joinFacts(size[0], trans._n('%1 job waits', '%1 jobs wait', waiting.length))
        : joinFacts(...size),
      ...timeLeft(staying, resolved, trans),
    };
  }
  if (waiting.length) {
    const [start] = waiting.flatMap(job => job.estimated_start ?? []).sort();
    const wait = start && formatWait(start, now, trans);
    return {
      holds: trans.__('Waiting for %1', describeKey(shapes(waiting), trans)),
      time: wait ? trans.__('Starts in about %1', wait) : trans.__('In the queue'),
      shareLeft: null,
    };
  }
  const next = poolsOf(resolved).flatMap(([, pool]) =>
    canGetJobs(pool) ? describeKey([pool], trans) : [],
  );
  return {
    holds: joinFacts(
      trans.__('No job'),
      stored.bytes > 0 && trans.__('%1 stored', formatBytes(stored.bytes)),
    ),
    time: next.length
      ? trans.__(
          'Next job: %1',
          next.reduce((one, other) => trans.__('%1 or %2', one, other)),
        )
      : trans.__('Scaled to no jobs'),
    shareLeft: null,
  };
}

/** The cluster's message, less the line that it quotes from the log's end, which is shown whole. */
export function sentenceOf({ message, message_parts: parts }: Cluster): string {
  const kept = parts.filter(part => part.code !== 'log_line').map(part => part.text);
  const text = kept.length ? kept.join(' ') : message;
  // The card has counted the jobs already.
  return text.replace(/^\d+ \w+(, \d+ \w+)*\. (?=.)/, '');
}

/** Whether waiting will not help. */
export const needsSomebody = (attention: Attention): boolean =>
  attention === 'user' || attention === 'site';

/** Whether it waits for something that keeps it from working, which is worth a sentence. */
export function isHeldUp({ state, attention, workers, jobs }: Cluster): boolean {
  const isUnderWay = jobs.some(job => job.state === 'starting' || (workers > 0 && isPending(job)));
  const isHindered = jobs.some(job => job.state === 'running' && job.attention === 'wait');
  return state === 'running' && attention === 'wait' && (isHindered || !isUnderWay);
}

/** The same for a warning whose figures have moved on. */
export const gistOf = (warning: string): string =>
  warning.replace(/\d+( (d|h|min|s)\b)?( \d+ (h|min|s)\b)*/g, '#');
