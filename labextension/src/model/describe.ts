/** The lines of text on a card and under the form. */

import { TranslationBundle } from '@jupyterlab/translation';

import { Attention, Check, Cluster, ClusterState, JobState } from '../api/types';
import { Resolved, Scaling, Usage } from '../api/types';
import { formatBytes, formatWait, joinFacts } from './format';
import { splitJobs } from './rules';

export function describeState(state: ClusterState | JobState, trans: TranslationBundle): string {
  return {
    pending: trans.__('Waiting'),
    starting: trans.__('Starting'),
    running: trans.__('Running'),
    draining: trans.__('Draining'),
    stopping: trans.__('Stopping'),
    stopped: trans.__('Stopped'),
    ended: trans.__('Ended'),
    failed: trans.__('Failed'),
  }[state];
}

/** The cluster's sentence, less a job's explanation that it quotes: that job's row has it. */
export function headline(cluster: Cluster): { text: string; attention: Attention } {
  const { message, attention, jobs } = cluster;
  const quote = splitJobs(jobs)
    .current.map(job => `Job ${job.id}: ${job.explanation}`)
    .find(quote => message.endsWith(quote));
  return quote
    ? { text: message.slice(0, -quote.length).trim(), attention: 'none' }
    : { text: message, attention };
}

export function describePlace(resolved: Resolved, trans: TranslationBundle): string {
  return resolved.kind === 'local'
    ? trans.__('This machine')
    : joinFacts(trans.__('Slurm'), resolved.partition, resolved.qos, resolved.walltime);
}

const countCores = (cores: number, trans: TranslationBundle): string =>
  trans._n('%1 core', '%1 cores', cores);

const countGpus = (gpus: number, trans: TranslationBundle): string =>
  trans._n('%1 GPU', '%1 GPUs', gpus);

const countWorkers = (workers: number, trans: TranslationBundle): string =>
  trans._n('%1 worker', '%1 workers', workers);

export function describeJobSize(resolved: Resolved, trans: TranslationBundle): string {
  const { gpus, gpu_type, cores, memory } = resolved;
  return joinFacts(
    gpus > 0 && (gpu_type ? `${gpus} × ${gpu_type}` : countGpus(gpus, trans)),
    countCores(cores, trans),
    memory,
  );
}

function describeScaling(scaling: Scaling, trans: TranslationBundle): string {
  return scaling.mode === 'fixed'
    ? trans._n('%1 fixed job', '%1 fixed jobs', scaling.jobs)
    : trans.__('%1–%2 jobs on demand', scaling.minimum, scaling.maximum);
}

export function describeWorkers(cluster: Cluster, trans: TranslationBundle): string {
  return joinFacts(
    countWorkers(cluster.workers, trans),
    cluster.resolved && describeScaling(cluster.resolved.scaling, trans),
  );
}

/** A line each for GPUs and cores, once enough was used to show. */
export function describeUsage(usage: Usage, trans: TranslationBundle): string[] {
  const lines = [];
  const hours = (used: number): string => used.toFixed(used < 10 ? 2 : 0);
  const idle = (part: number, used: number): string => `${Math.round((100 * part) / used)}%`;
  const { gpu_hours: gpu, core_hours: core } = usage;
  if (gpu >= 0.005) {
    lines.push(trans.__('%1 GPU hours (%2 idle)', hours(gpu), idle(usage.idle_gpu_hours, gpu)));
  }
  if (core >= 0.005) {
    lines.push(trans.__('%1 core hours (%2 idle)', hours(core), idle(usage.idle_core_hours, core)));
  }
  return lines;
}

/** What a stop would lose, or null where it would lose nothing. */
export function describeLoss(cluster: Cluster, trans: TranslationBundle): string | null {
  const { tasks, results } = cluster;
  const losses = [
    tasks > 0 &&
      trans._n('%1 unfinished task will be lost.', '%1 unfinished tasks will be lost.', tasks),
    results > 0 &&
      trans._n('%1 result in memory will be lost.', '%1 results in memory will be lost.', results),
  ];
  return losses.filter(Boolean).join(' ') || null;
}

/** What a request amounts to: its workers, its totals at full scale, and when it could start. */
export function describeCheck(check: Check, now: number, trans: TranslationBundle): string[] {
  const { totals, resolved, estimated_start } = check;
  const lines = [];
  if (totals && resolved?.workers_per_job) {
    const each = totals.memory_per_worker_bytes;
    lines.push(
      joinFacts(
        trans._n('%1 worker per job', '%1 workers per job', resolved.workers_per_job),
        each !== null && trans.__('%1 per worker', formatBytes(each)),
      ),
    );
    const size = joinFacts(
      trans._n('%1 job', '%1 jobs', totals.jobs),
      totals.gpus > 0 && countGpus(totals.gpus, trans),
      countCores(totals.cores, trans),
      totals.memory_bytes !== null && formatBytes(totals.memory_bytes),
    );
    lines.push(trans.__('At most %1', size));
  }
  if (estimated_start) {
    const wait = formatWait(estimated_start, now, trans);
    lines.push(wait ? trans.__('Could start in about %1', wait) : trans.__('Could start now'));
  }
  return lines;
}
