/** The JSON of the REST API. These mirror the models in `src/dask_offload/model/`. */

export type Kind = 'local' | 'slurm';
export type ClusterState = 'starting' | 'running' | 'stopping' | 'stopped' | 'failed';
export type JobState = 'pending' | 'starting' | 'running' | 'draining' | 'ended' | 'failed';
export type RunState = 'staged' | 'running' | 'completed' | 'failed' | 'stopped';

/** Who has to do something: nobody, nobody but it takes time, the user, or the site's staff. */
export type Attention = 'none' | 'wait' | 'user' | 'site';

export type Scaling =
  { mode: 'fixed'; jobs: number } | { mode: 'adaptive'; minimum: number; maximum: number };

/** Any part of a spec but its name. Sizes and times are text, such as "96 GiB". */
export type Options = {
  kind?: Kind;
  cores?: number;
  memory?: string;
  workers_per_job?: number;
  gpus?: number;
  gpu_type?: string;
  partition?: string;
  qos?: string;
  account?: string;
  constraint?: string;
  reservation?: string;
  walltime?: string;
  scaling?: Scaling;
  release_after?: string;
  stop_after?: string;
  keep_running?: boolean;
  kernel?: string;
  python?: string;
  resources?: Record<string, number>;
  env?: Record<string, string>;
  prologue?: string[];
  directives?: string[];
  local_directory?: string;
  interface?: string;
  scheduler_interface?: string;
};

export type Spec = Options & { name: string; profile?: string };
export type Field = keyof Spec;

/** A spec as typed. Only the server judges it, so a number may still be any text. */
export type SpecInput = Partial<Record<Field, unknown>>;

/** A spec with its defaults. Null means that the site chooses, or that it does not apply. */
export type Resolved = { [F in Field]-?: Exclude<Spec[F], undefined> | null } & {
  kind: Kind;
  cores: number;
  gpus: number;
  scaling: Scaling;
};

export interface Problem {
  /** A dotted path such as `scaling.jobs`, or null for the whole request. */
  field: string | null;
  message: string;
}

/** Null is what the driver does not tell, as of a MIG slice's use. */
export interface GpuUse {
  id: number;
  name: string | null;
  /** 0 to 100. */
  utilization: number | null;
  memory_used_bytes: number | null;
  memory_total_bytes: number | null;
  idle_seconds: number | null;
}

export interface Job {
  id: string;
  state: JobState;
  reason: string | null;
  explanation: string;
  attention: Attention;
  node: string | null;
  workers: number;
  seconds_left: number | null;
  estimated_start: string | null;
  submitted: string;
  exit_code: number | null;
  log_tail: string | null;
  held: { results: number; bytes: number } | null;
  gpus: GpuUse[];
}

export interface Usage {
  gpu_hours: number;
  core_hours: number;
  idle_gpu_hours: number;
  idle_core_hours: number;
}

export interface Cluster {
  name: string;
  spec: Spec;
  /** Null only where the record cannot be read. */
  resolved: Resolved | null;
  state: ClusterState;
  message: string;
  attention: Attention;
  warnings: string[];
  log_tail: string | null;
  workers: number;
  jobs: Job[];
  tasks: number;
  results: number;
  runs: Record<RunState, number>;
  stale_modules: string[];
  stale: boolean;
  /** The other Jupyter server that runs it. */
  holder: string | null;
  stops_in_seconds: number | null;
  usage: Usage;
  snippet: string;
  plain_snippet: string;
  /** Its address is new at each start. */
  connection: { address: string } | null;
  /** Null unless the scheduler runs beside this Jupyter server. */
  dashboard_url: string | null;
}

export interface RunRequest {
  command: string[] | null;
  file: string | null;
  cwd: string;
  env: Record<string, string>;
  resources: Record<string, number>;
  gpus: number[];
  retries: number;
  name: string;
}

export interface Run extends RunRequest {
  id: string;
  state: RunState;
  message: string;
  attempts: number;
  staged: string;
  started: string | null;
  ended: string | null;
  /** The path of a notebook's executed copy. */
  output: string | null;
}

export interface RunPage {
  /** Newest first. */
  runs: Run[];
  total: number;
}

export interface Log {
  text: string;
  start: number;
  end: number;
}

export interface Totals {
  jobs: number;
  workers: number;
  cores: number;
  gpus: number;
  memory_bytes: number | null;
  memory_per_worker_bytes: number | null;
}

export interface Check {
  problems: Problem[];
  warnings: Problem[];
  resolved: Resolved | null;
  script: string | null;
  totals: Totals | null;
  estimated_start: string | null;
}

export interface Gpu {
  /** Null where the site gives its GPUs no type. */
  type: string | null;
  total: number;
  free: number;
  per_node: number;
  mig: boolean;
  features: string[];
}

export interface NodeSize {
  count: number;
  cores: number;
  memory_bytes: number;
  gpus: Record<string, number>;
  features: string[];
}

export interface Partition {
  name: string;
  default: boolean;
  usable: boolean;
  reason: string | null;
  max_walltime_seconds: number | null;
  qos: string[];
  accounts: string[];
  gpus: Gpu[];
  nodes: NodeSize[];
}

export interface Qos {
  name: string;
  default: boolean;
  max_walltime_seconds: number | null;
  max_jobs: number | null;
  max_submitted_jobs: number | null;
  max_gpus: number | null;
  max_cores: number | null;
  max_memory_bytes: number | null;
}

export interface Account {
  name: string;
  default: boolean;
  qos: string[];
}

export type SitePart = 'config' | 'partitions' | 'nodes' | 'accounts' | 'qos';

export interface SlurmSite {
  available: boolean;
  reason: string | null;
  partitions: Partition[];
  qos: Qos[];
  accounts: Account[];
  /** Each part that could not be read, and why. */
  unknown: Partial<Record<SitePart, string>>;
}

export interface Kernel {
  name: string;
  display_name: string;
  usable: boolean;
  reason: string | null;
}

export interface Profile {
  name: string;
  source: 'site' | 'user';
  spec: Options;
}

export interface Machine {
  cores: number;
  memory_bytes: number;
  gpus: number;
  /** Those of them that a driver describes. */
  gpu_devices: { name: string; memory_bytes: number | null }[];
}

export interface Site {
  slurm: SlurmSite;
  local: Machine;
  kernels: Kernel[];
  profiles: Profile[];
  limits: { max_jobs: number; max_clusters: number };
  /** Broken settings. */
  problems: Problem[];
}

export interface Imported {
  spec: Options;
  warnings: Problem[];
}
