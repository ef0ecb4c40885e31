/** The lines of text on a card and under the form. */

import { TranslationBundle } from '@jupyterlab/translation';

import { Check, Cluster, ClusterState, GpuUse, JobState, Machine } from '../api/types';
import { Kind, ResolvedPool, Run, RunState, Scaling } from '../api/types';
import { ScalingDraft } from './draft';
import { formatBytes, formatDuration, formatShare, formatWait, joinFacts } from './format';
import { resolvedBytes } from './format';
import { countJobs } from './jobs';
import { hasPools } from './pools';
import { systemOf } from './systems';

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

const countCores = (cores: number, trans: TranslationBundle): string =>
  trans._n('%1 core', '%1 cores', cores);

const countGpus = (gpus: number, trans: TranslationBundle): string =>
  trans._n('%1 GPU', '%1 GPUs', gpus);

/** What these jobs add up to: their GPUs, if any, their cores, and their memory if known. */
export function describeJobSize(jobs: ResolvedPool[], trans: TranslationBundle): string[] {
  const sum = (read: (job: ResolvedPool) => number): number =>
    jobs.reduce((total, job) => total + job.nodes * read(job), 0);
  const [type, ...others] = new Set(jobs.filter(job => job.gpus > 0).map(job => job.gpu_type));
  const gpus = sum(job => job.gpus);
  const bytes = jobs.every(job => job.memory) ? sum(job => resolvedBytes(job.memory ?? '')) : 0;
  return [
    ...(gpus > 0 ? [type && !others.length ? `${gpus} × ${type}` : countGpus(gpus, trans)] : []),
    countCores(
      sum(job => job.cores),
      trans,
    ),
    ...(bytes > 0 ? [formatBytes(bytes)] : []),
  ];
}

export function describeScaling(scaling: Scaling | ScalingDraft, trans: TranslationBundle): string {
  return scaling.mode === 'fixed'
    ? trans._n('%1 fixed job', '%1 fixed jobs', Number(scaling.jobs) || 0)
    : trans.__('%1–%2 on demand', scaling.minimum, scaling.maximum);
}

/** A label, and the lines of its value. */
export type Fact = [label: string, ...lines: string[]];

const present = (facts: (Fact | false | null)[]): Fact[] =>
  facts.filter((fact): fact is Fact => Boolean(fact));

/** What a cluster asks for and has used since its last start. With pools, only what they share. */
export function describeFacts(cluster: Cluster, trans: TranslationBundle): Fact[] {
  const { resolved, stored } = cluster;
  return present([
    stored.results + stored.variables > 0 && [
      trans.__('Stored'),
      formatBytes(stored.bytes),
      ...(stored.results ? [trans._n('%1 result', '%1 results', stored.results)] : []),
      ...(stored.variables ? [trans._n('%1 variable', '%1 variables', stored.variables)] : []),
    ],
    ...(resolved && !hasPools(cluster)
      ? describePool(resolved.kind, resolved, cluster, trans)
      : []),
  ]);
}

/** What one pool asks for, and what it has used. */
export function describePool(
  kind: Kind,
  pool: ResolvedPool,
  { usage, workers }: Pick<Cluster, 'usage' | 'workers'>,
  trans: TranslationBundle,
): Fact[] {
  const place =
    kind === 'local'
      ? trans.__('This machine')
      : joinFacts(pool.partition ?? systemOf(kind).name, pool.qos);
  const nodes = pool.nodes > 1 ? [trans.__('%1 nodes, each with', pool.nodes)] : [];
  const size = describeJobSize([{ ...pool, nodes: 1 }], trans);
  const gpus = pool.gpus > 0 ? size.splice(0, 1) : [];
  const used = (label: string, hours: number, idle: number): Fact => {
    const share = hours > 0 && trans.__('%1 idle', `${Math.round((100 * idle) / hours)}%`);
    return [label, joinFacts(hours.toFixed(hours < 10 ? 2 : 0), share)];
  };
  return present([
    [trans.__('Runs on'), place],
    [trans.__('Each job'), ...nodes, ...gpus, joinFacts(...size)],
    !!pool.walltime && [trans.__('Walltime'), pool.walltime],
    [trans.__('Scaling'), describeScaling(pool.scaling, trans)],
    [trans.__('Workers'), `${workers}`],
    (pool.gpus > 0 || usage.gpu_hours > 0) &&
      used(trans.__('GPU hours'), usage.gpu_hours, usage.idle_gpu_hours),
    used(trans.__('Core hours'), usage.core_hours, usage.idle_core_hours),
  ]);
}

/** How it is used, and its memory. */
export function describeGpu(
  label: string,
  gpu: Omit<GpuUse, 'id'>,
  trans: TranslationBundle,
): [string, string] {
  const { utilization, memory_used_bytes: used, memory_total_bytes: total } = gpu;
  const idle = gpu.idle_seconds ?? 0;
  const use =
    idle >= NOTABLE_IDLE_SECONDS
      ? trans.__('idle %1', formatDuration(idle, trans))
      : utilization !== null && `${utilization}%`;
  const memory = used === null ? '' : formatShare(used, total);
  return [joinFacts(label, use), memory];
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

/** How long it has waited for its first attempt, or else how long all of them have taken. */
export function describeRunTime(run: Run, now: number, trans: TranslationBundle): string | null {
  const since = (time: string | null): number => (time ? (now - Date.parse(time)) / 1000 : 0);
  if (!run.attempts) {
    return run.state === 'staged' ? formatDuration(since(run.staged), trans) : null;
  }
  const seconds = run.seconds + (run.state === 'running' ? since(run.started) : 0);
  const time = formatDuration(seconds, trans);
  return run.attempts > 1 || run.state === 'staged'
    ? trans._n('%2 in %1 attempt', '%2 in %1 attempts', run.attempts, time)
    : time;
}

/** What a request amounts to: its workers, its totals at full scale, and when it could start. */
export function describeCheck(check: Check, now: number, trans: TranslationBundle): string[] {
  const { totals, resolved, estimated_start } = check;
  const lines = [];
  if (totals && resolved?.workers_per_job) {
    const each = totals.memory_per_worker_bytes;
    const workers = resolved.nodes * resolved.workers_per_job;
    const pools = Object.keys(check.pools).length;
    lines.push(
      pools
        ? trans._n('%1 pool', '%1 pools', pools)
        : joinFacts(
            trans._n('%1 worker per job', '%1 workers per job', workers),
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
