import { ServerConnection } from '@jupyterlab/services';
import { nullTranslator } from '@jupyterlab/translation';

import { Api } from '../src/api/client';
import {
  BackgroundCell,
  Check,
  Cluster,
  Gpu,
  Job,
  Partition,
  Qos,
  Resolved,
  Site,
} from '../src/api/types';

export const trans = nullTranslator.load('dask_offload');

export const GIB = 2 ** 30;

export function job(changes: Partial<Job> = {}): Job {
  return {
    id: '7',
    pool: 'main',
    state: 'running',
    reason: null,
    explanation: 'It runs.',
    attention: 'none',
    node: null,
    workers: (changes.state ?? 'running') === 'running' ? 1 : 0,
    seconds_left: null,
    estimated_start: null,
    submitted: '2030-01-01T00:00:00Z',
    exit_code: null,
    log_tail: null,
    held: null,
    gpus: [],
    ...changes,
  };
}

export function resolved(changes: Partial<Resolved> = {}): Resolved {
  const scaling = { mode: 'adaptive', minimum: 0, maximum: 1 };
  return {
    kind: 'slurm',
    nodes: 1,
    cores: 1,
    gpus: 0,
    workers_per_job: 1,
    scaling,
    ...changes,
  } as Resolved;
}

export function cluster(changes: Partial<Cluster> = {}): Cluster {
  return {
    name: 'gpu',
    spec: { name: 'gpu', kind: 'slurm' },
    resolved: resolved(),
    state: 'running',
    message: 'It runs.',
    message_parts: [],
    attention: 'none',
    warnings: [],
    log_tail: null,
    workers: (changes.jobs ?? []).reduce((sum, { workers }) => sum + workers, 0),
    jobs: [],
    pools: [],
    tasks: 0,
    results: 0,
    kernels: [],
    background: [],
    overnight: {},
    stored: { results: 0, variables: 0, bytes: 0 },
    runs: { staged: 0, running: 0, completed: 0, failed: 0, stopped: 0 },
    stale_modules: [],
    stale: false,
    holder: null,
    stops_in_seconds: null,
    usage: { gpu_hours: 0, core_hours: 0, idle_gpu_hours: 0, idle_core_hours: 0 },
    snippet: '',
    plain_snippet: '',
    connection: null,
    dashboard_url: null,
    ...changes,
  };
}

export function cell(changes: Partial<BackgroundCell> = {}): BackgroundCell {
  const where = { notebook: 'a.ipynb', notebook_in_jupyter: null, kernel_id: null, cell_id: null };
  const how = { seconds: 90, behind: null, is_alone: false, error: null };
  const which = { id: 'first', queue: 'one', kernel: 'one', number: 3, title: 'train()' };
  return { ...which, ...where, state: 'running', ...how, ...changes };
}

export function check(changes: Partial<Check> = {}): Check {
  const nothing = { script: null, totals: null, estimated_start: null, pools: {} };
  return { problems: [], warnings: [], resolved: resolved(), ...nothing, ...changes };
}

function gpu(type: string, total: number, free: number): Gpu {
  return { type, total, free, per_node: total, mig: false, features: [] };
}

function partition(name: string, changes: Partial<Partition>): Partition {
  const open = { usable: true, reason: null, qos: ['normal', 'short'], accounts: ['lab', 'class'] };
  return {
    name,
    default: false,
    max_walltime_seconds: null,
    gpus: [],
    nodes: [],
    ...open,
    ...changes,
  };
}

function qos(name: string, changes: Partial<Qos>): Qos {
  const counts = { max_jobs: null, max_submitted_jobs: null, max_gpus: null, max_cores: null };
  return {
    name,
    default: false,
    max_walltime_seconds: null,
    max_memory_bytes: null,
    ...counts,
    ...changes,
  };
}

function node(cores: number, gib: number, gpus = {}) {
  return { count: 1, cores, memory_bytes: gib * GIB, gpus, features: [] };
}

export function site(): Site {
  return {
    pbs: null,
    lsf: null,
    sge: null,
    slurm: {
      available: true,
      reason_code: null,
      submit_host: null,
      reason: null,
      partitions: [
        partition('cpu', { default: true, nodes: [node(48, 500)] }),
        partition('big', {
          max_walltime_seconds: 86400,
          qos: ['normal', 'short', 'single'],
          accounts: ['lab'],
          gpus: [gpu('a100', 2, 1), gpu('3g.20gb', 4, 4)],
          nodes: [node(64, 400, { a100: 2 }), node(32, 200, { '3g.20gb': 4 })],
        }),
        partition('private', {
          usable: false,
          reason: 'It is for others.',
          gpus: [gpu('a100', 8, 8), gpu('h100', 8, 8)],
        }),
      ],
      qos: [
        qos('normal', { default: true }),
        qos('short', { max_walltime_seconds: 1800, max_jobs: 4 }),
        qos('single', { max_gpus: 1, max_cores: 16 }),
      ],
      accounts: [
        { name: 'lab', default: true, qos: ['normal', 'short', 'single'] },
        { name: 'class', default: false, qos: ['normal'] },
      ],
      unknown: {},
    },
    local: { cores: 4, memory_bytes: 16 * GIB, gpus: 0, gpu_devices: [], interfaces: [] },
    kernels: [
      { name: 'python3', display_name: 'Python 3', usable: true, reason: null },
      { name: 'ir', display_name: 'R', usable: false, reason: 'It is not Python.' },
    ],
    kept_profiles: [],
    profiles: [
      { name: 'Medium', source: 'site', spec: { kind: 'slurm', cores: 12, gpu_type: '3g.20gb' } },
      { name: 'Boxed', source: 'user', spec: { python: '/opt/box/python', memory: '8G' } },
    ],
    limits: { max_jobs: 1000, max_clusters: 100 },
    problems: [],
  };
}

type Answer = (request: Request) => Response | Promise<Response>;

/** A server that answers as the test says. */
export function serverOn(answer: Answer): ServerConnection.ISettings {
  const fetch = (request: RequestInfo | URL) => Promise.resolve(request as Request).then(answer);
  const baseUrl = 'http://localhost/user/me/';
  return ServerConnection.makeSettings({ baseUrl, fetch, Request, Headers, token: 'secret' });
}

/** The real HTTP client, on such a server. */
export function apiOn(answer: Answer): Api {
  return new Api(serverOn(answer), trans);
}
