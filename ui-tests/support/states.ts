/** A cluster in each state that a card can show, made from one real answer. */

import { Cluster, Job } from '../../labextension/src/api/types';
import { crowd } from './crowd';

/** Those that need nobody. `tick` changes every figure. */
export function calmStates(real: Cluster, tick = 0): Cluster[] {
  const { busy, runs, waits } = samples(real, tick);
  const none = { ...busy, jobs: [], workers: 0 };
  const stored = { results: 12, variables: 3, bytes: (2.1 + tick) * 2 ** 30 };
  const kernels = ['fine-tune.ipynb', `trials/${'long-'.repeat(9)}name.ipynb`].map(
    (notebook, at) => ({
      id: notebook,
      notebook,
      kernel_id: null,
      unsavable: [],
      processes: [],
      job: runs.id,
      busy: (at + tick) % 3 === 0,
      memory_bytes: (300 + 999 * tick) * 2 ** 20,
      gpu_memory_bytes: at ? null : (1.5 + tick) * 2 ** 30,
      variables: 2 * at + tick,
    }),
  );
  const queued = { ...waits, estimated_start: new Date(Date.now() + 95 * 60_000).toISOString() };
  return [
    { ...busy, name: 'busy', kernels, stored },
    { ...none, name: 'idle', message: 'Ready. It asks for a job as soon as you give it work.' },
    { ...busy, name: 'partly', attention: 'wait', jobs: [runs, queued] },
    {
      ...none,
      name: 'starting',
      state: 'starting',
      attention: 'wait',
      message: 'The scheduler is starting.',
    },
    { ...none, name: 'stopped', state: 'stopped', message: 'Stopped.', stored },
    {
      ...busy,
      name: 'stopping',
      state: 'stopping',
      attention: 'wait',
      message: 'Stopping: its jobs are being cancelled.',
    },
    { ...crowd(real, 1, () => 200, tick)[0], name: 'sweep', workers: 50 } as Cluster,
  ];
}

/** Those that have something to say even while they are folded. */
export function loudStates(real: Cluster): Cluster[] {
  const { busy, runs, waits } = samples(real, 0);
  const none = { ...busy, jobs: [], workers: 0 };
  const explanation = 'It failed with exit code 127 before its workers started.';
  const log_tail = 'job.sh: line 14: \x1b[1mmodule\x1b[0m: command not found';
  const failure: Job = {
    ...waits,
    id: '4811',
    state: 'failed',
    attention: 'user',
    explanation,
    log_tail,
  };
  const held: Job = {
    ...runs,
    held: { results: 3, bytes: 2 ** 31 },
    explanation: 'It is kept only because it is holding 3 results, 2 GiB.',
  };
  return [
    {
      ...none,
      name: `failed-${'long'.repeat(14)}`,
      state: 'failed',
      attention: 'user',
      message: `Its jobs keep failing. Job 4811: ${explanation}`,
      log_tail,
      jobs: [failure],
    },
    { ...busy, name: 'held', jobs: [held] },
    { ...busy, name: 'other-server', holder: 'login2, port 8888' },
    {
      ...busy,
      name: 'silent',
      attention: 'site',
      stale: true,
      message: 'Slurm is not answering, so the jobs shown may be out of date.',
    },
    {
      ...none,
      name: 'unreadable',
      resolved: null,
      state: 'failed',
      attention: 'user',
      message: 'Its record is from a newer dask-offload. Upgrade to use it.',
    },
    {
      ...none,
      name: 'waits',
      attention: 'wait',
      jobs: [waits],
      message: `1 waiting. Job ${waits.id}: ${waits.explanation}`,
    },
    {
      ...busy,
      name: 'warned',
      stale_modules: ['models.transformer'],
      warnings: [
        'GPU 0 of job 4812 has been idle for 12 min. Scale down or stop the cluster to give it back.',
      ],
    },
  ];
}

function samples(real: Cluster, tick: number): { busy: Cluster; runs: Job; waits: Job } {
  const [pair] = crowd(real, 1, () => 2, tick) as [Cluster];
  const [runs, waits] = pair.jobs.map((job, at) => ({ ...job, id: `${4812 + at}` })) as [Job, Job];
  const hours = 0.9 + 9 * tick;
  const busy: Cluster = {
    ...pair,
    attention: 'none',
    message: '1 worker busy with 3 tasks.',
    jobs: [runs],
    usage: { gpu_hours: hours, idle_gpu_hours: 0.2, core_hours: 12 * hours, idle_core_hours: 3 },
  };
  return { busy, runs, waits };
}
