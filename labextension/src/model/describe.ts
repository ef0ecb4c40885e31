/** The lines of text on a card and under the form. */

import { TranslationBundle } from '@jupyterlab/translation';

import { Attention, Check, Cluster, ClusterState, JobState } from '../api/types';
import {
  GpuUse,
  Machine,
  MessagePart,
  Resolved,
  Run,
  RunState,
  Scaling,
  Usage,
} from '../api/types';
import { formatBytes, formatDuration, formatWait, joinFacts, resolvedBytes } from './format';
import { countJobs, JobRow } from './jobs';
import { isOver } from './rules';

/** A GPU rests for moments between batches, which is not worth a word. */
const NOTABLE_IDLE_SECONDS = 60;

export const RUN_STATES: RunState[] = ['running', 'staged', 'failed', 'completed', 'stopped'];

export function describeState(
  state: ClusterState | JobState | RunState,
  trans: TranslationBundle,
): string {
  return {
    pending: trans.__('Waiting'),
    starting: trans.__('Starting'),
    running: trans.__('Running'),
    draining: trans.__('Draining'),
    stopping: trans.__('Stopping'),
    stopped: trans.__('Stopped'),
    staged: trans.__('Staged'),
    completed: trans.__('Completed'),
    ended: trans.__('Ended'),
    failed: trans.__('Failed'),
  }[state];
}

/** The cluster's sentence, less what the card shows below it: a job's row, or the log's end. */
export function headline(cluster: Cluster, rows: JobRow[]): { text: string; attention: Attention } {
  const { attention, jobs, message, message_parts: parts } = cluster;
  // A server that has not been restarted since an upgrade may send no parts.
  if (!parts?.length) {
    return { text: message, attention };
  }
  // Jobs of one array fail alike, and the row may be of another than the sentence names.
  const isInRow = ({ code, job: id }: MessagePart): boolean => {
    const quoted = code === 'job_explanation' ? jobs.find(job => job.id === id) : undefined;
    return rows.some(([job]) => job.explanation === quoted?.explanation);
  };
  const kept = parts.filter(part => part.code !== 'log_line' && !isInRow(part));
  return {
    text: kept.map(part => part.text).join(' '),
    attention: parts.some(isInRow) ? 'none' : attention,
  };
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

/** What the jobs with workers add up to, once that is more than the size of one. */
export function describeTotal(
  { jobs, resolved }: Cluster,
  trans: TranslationBundle,
): string | null {
  const count = jobs.filter(job => job.workers > 0 && !isOver(job)).length;
  if (!resolved || count < 2) {
    return null;
  }
  const bytes = count * resolvedBytes(resolved.memory ?? '');
  const total = joinFacts(
    resolved.gpus > 0 && countGpus(count * resolved.gpus, trans),
    countCores(count * resolved.cores, trans),
    bytes > 0 && formatBytes(bytes),
  );
  return trans.__('In all: %1', total);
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

export function describeGpu(
  label: string,
  gpu: Omit<GpuUse, 'id'>,
  trans: TranslationBundle,
): string {
  const { utilization, memory_used_bytes: used, memory_total_bytes: total } = gpu;
  const idle = gpu.idle_seconds ?? 0;
  const use =
    idle >= NOTABLE_IDLE_SECONDS
      ? trans.__('idle for %1', formatDuration(idle, trans))
      : utilization !== null && trans.__('%1 busy', `${utilization}%`);
  const memory =
    used !== null &&
    (total === null
      ? formatBytes(used)
      : trans.__('%1 of %2', formatBytes(used), formatBytes(total)));
  return joinFacts(label, use, memory);
}

/** `2 × NVIDIA T4 (16 GiB)`, or only their number where no driver describes them all. */
export function describeLocalGpus(local: Machine, trans: TranslationBundle): string {
  const models = local.gpu_devices.map(({ name, memory_bytes: bytes }) =>
    bytes === null ? name : `${name} (${formatBytes(bytes)})`,
  );
  return models.length === local.gpus
    ? [...new Set(models)]
        .map(model => `${models.filter(other => other === model).length} × ${model}`)
        .join(', ')
    : countGpus(local.gpus, trans);
}

/** The jobs of all clusters, for the status bar. Empty where there are none. */
export function describeHoldings(clusters: readonly Cluster[], trans: TranslationBundle): string {
  const { held, gpus, waiting } = countJobs(clusters);
  return joinFacts(
    held > 0 && trans._n('%1 job', '%1 jobs', held),
    gpus > 0 && countGpus(gpus, trans),
    waiting > 0 && trans._n('%1 job waiting', '%1 jobs waiting', waiting),
  );
}

/** Empty where there are no runs. */
export function describeRunCounts(runs: Cluster['runs'], trans: TranslationBundle): string {
  const count = (state: RunState): string => runs[state].toLocaleString();
  const texts = {
    running: trans.__('%1 running', count('running')),
    staged: trans.__('%1 staged', count('staged')),
    failed: trans.__('%1 failed', count('failed')),
    completed: trans.__('%1 completed', count('completed')),
    stopped: trans.__('%1 stopped', count('stopped')),
  };
  return joinFacts(...RUN_STATES.map(state => runs[state] > 0 && texts[state]));
}

/** How long it has waited or run so far, or how long it took. */
export function describeRunTime(run: Run, now: number, trans: TranslationBundle): string | null {
  const since = run.state === 'staged' ? run.staged : run.started;
  const until =
    run.ended && run.state !== 'staged' && run.state !== 'running' ? Date.parse(run.ended) : now;
  return since && formatDuration((until - Date.parse(since)) / 1000, trans);
}

/** What a stop or a deletion would lose, or null where it would lose nothing. */
export function describeLoss(
  cluster: Cluster,
  trans: TranslationBundle,
  isDeleted = false,
): string | null {
  const { results, runs } = cluster;
  const tasks = cluster.tasks - runs.running; // Each run is a task as well.
  const listed = isDeleted ? RUN_STATES.reduce((sum, state) => sum + runs[state], 0) : 0;
  const losses = [
    runs.running > 0 &&
      trans._n('%1 run will be cut off.', '%1 runs will be cut off.', runs.running),
    listed > 0 &&
      trans._n('Its list of %1 run will be lost.', 'Its list of %1 runs will be lost.', listed),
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
