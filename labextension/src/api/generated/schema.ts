/** Written by `make generate` from the models in src/dask_offload/. Do not edit. */

export type paths = Record<string, never>;
export type webhooks = Record<string, never>;
export interface components {
  schemas: {
    /**
     * Account
     * @description An account, or project, that the user may charge.
     */
    Account: {
      name: string;
      /** @default false */
      default: boolean;
      /** @default [] */
      qos: string[];
    };
    /**
     * Adaptive
     * @description Scaling that follows the work, between a minimum and a maximum number of jobs.
     */
    Adaptive: {
      /**
       * @description discriminator enum property added by openapi-typescript
       * @enum {string}
       */
      mode: 'adaptive';
      /** @default 0 */
      minimum: number;
      maximum: number;
    };
    /**
     * BackgroundCell
     * @description A notebook's cell that waits or runs in the background, or has lately ended.
     */
    BackgroundCell: {
      id: string;
      queue: string;
      kernel: string;
      notebook: string | null;
      notebook_in_jupyter: string | null;
      kernel_id: string | null;
      cell_id: string | null;
      number: number;
      title: string;
      /** @enum {string} */
      state: 'waiting' | 'running' | 'completed' | 'failed' | 'cancelled' | 'ended';
      seconds: number;
      behind: number | null;
      is_alone: boolean;
      error: string | null;
    };
    /**
     * ChangedRuns
     * @description What has come of stopping or deleting a selection.
     */
    ChangedRuns: {
      done: string[];
      running: string[];
    };
    /**
     * Check
     * @description The answer to `POST check`: what is wrong with a spec, and what it would start.
     */
    Check: {
      /** @default [] */
      problems: components['schemas']['Problem'][];
      /** @default [] */
      warnings: components['schemas']['Problem'][];
      /** @default null */
      resolved: components['schemas']['Resolved'] | null;
      /** @default null */
      script: string | null;
      /** @default null */
      totals: components['schemas']['Totals'] | null;
      /** @default null */
      estimated_start: string | null;
      /** @default {} */
      pools: {
        [key: string]: components['schemas']['PoolCheck'];
      };
    };
    /**
     * Cluster
     * @description A cluster as the API shows it: its spec, its state and its jobs.
     */
    Cluster: {
      name: string;
      spec: components['schemas']['Spec'];
      resolved: components['schemas']['Resolved'] | null;
      /** @enum {string} */
      state: 'starting' | 'running' | 'stopping' | 'stopped' | 'failed';
      message: string;
      /** @default [] */
      message_parts: components['schemas']['MessagePart'][];
      /**
       * @default none
       * @enum {string}
       */
      attention: 'none' | 'wait' | 'user' | 'site';
      /** @default [] */
      warnings: string[];
      /** @default null */
      log_tail: string | null;
      /** @default 0 */
      workers: number;
      /** @default [] */
      jobs: components['schemas']['Job'][];
      /** @default [] */
      pools: components['schemas']['PoolStatus'][];
      /** @default 0 */
      tasks: number;
      /** @default 0 */
      results: number;
      /** @default [] */
      kernels: components['schemas']['RemoteKernel'][];
      /** @default [] */
      background: components['schemas']['BackgroundCell'][];
      /** @default {} */
      overnight: {
        [key: string]: string[];
      };
      /**
       * @default {
       *       "results": 0,
       *       "variables": 0,
       *       "bytes": 0
       *     }
       */
      stored: components['schemas']['Stored'];
      /**
       * @default {
       *       "staged": 0,
       *       "running": 0,
       *       "completed": 0,
       *       "failed": 0,
       *       "stopped": 0
       *     }
       */
      runs: components['schemas']['RunCounts'];
      /** @default [] */
      stale_modules: string[];
      /** @default false */
      stale: boolean;
      /** @default null */
      holder: string | null;
      /** @default null */
      stops_in_seconds: number | null;
      /**
       * @default {
       *       "gpu_hours": 0,
       *       "core_hours": 0,
       *       "idle_gpu_hours": 0,
       *       "idle_core_hours": 0
       *     }
       */
      usage: components['schemas']['Usage'];
      /** @default null */
      connection: components['schemas']['Connection'] | null;
      snippet: string;
      plain_snippet: string;
      /** @default null */
      dashboard_url: string | null;
    };
    /**
     * Code
     * @description Python source that makes one of dask-jobqueue's clusters.
     */
    Code: {
      code: string;
    };
    /**
     * Column
     * @description A column of a comparison.
     */
    Column: {
      name: string;
      /** @enum {string} */
      kind: 'run' | 'param' | 'metric';
      key: string;
    };
    /**
     * Comparison
     * @description A cluster's runs side by side: the answer to `GET compare`.
     */
    Comparison: {
      columns: components['schemas']['Column'][];
      rows: {
        [key: string]: boolean | number | string;
      }[];
      /** @default {} */
      sweeps: {
        [key: string]: string[];
      };
      unread: number;
    };
    /**
     * Connection
     * @description How a client reaches the scheduler. The keys are paths, and None without TLS.
     */
    Connection: {
      address: string;
      certificate: string | null;
      key: string | null;
    };
    /**
     * Curve
     * @description One metric over a run, thinned.
     */
    Curve: {
      /** @enum {string} */
      by: 'step' | 'epoch' | 'count';
      x: number[];
      y: (number | string)[];
    };
    /**
     * Draft
     * @description A spec, or part of one, in which the name may be left out.
     */
    Draft: {
      /**
       * @description Where the jobs run.
       * @default null
       */
      kind: ('local' | 'slurm' | 'pbs' | 'lsf' | 'sge') | null;
      /**
       * @description Nodes in a job. Each has its cores, memory, GPUs and workers.
       * @default null
       */
      nodes: number | null;
      /**
       * @description Cores per job.
       * @default null
       */
      cores: number | null;
      /**
       * @description Memory per job, such as 16g.
       * @default null
       */
      memory: string | null;
      /**
       * @description Worker processes in a job.
       * @default null
       */
      workers_per_job: number | null;
      /**
       * @description Tasks that a worker runs at once, if not one a core.
       * @default null
       */
      threads_per_worker: number | null;
      /**
       * @description GPUs per job.
       * @default null
       */
      gpus: number | null;
      /**
       * @description The GPU model. Alone, it means one GPU.
       * @default null
       */
      gpu_type: string | null;
      /**
       * @description The partition, or queue.
       * @default null
       */
      partition: string | null;
      /**
       * @description Slurm's quality of service.
       * @default null
       */
      qos: string | null;
      /**
       * @description The account to charge.
       * @default null
       */
      account: string | null;
      /**
       * @description Features that the node must have.
       * @default null
       */
      constraint: string | null;
      /**
       * @description The reservation to run in.
       * @default null
       */
      reservation: string | null;
      /**
       * @description How long a job may run, such as 2h.
       * @default null
       */
      walltime: string | null;
      /**
       * @description A fixed number of jobs, or a range.
       * @default null
       */
      scaling: (components['schemas']['Fixed'] | components['schemas']['Adaptive']) | null;
      /**
       * @description How long an idle job is kept, such as 5m, or 'auto'.
       * @default null
       */
      release_after: string | null;
      /**
       * @description How long it runs with no task, or 'never'.
       * @default null
       */
      stop_after: string | null;
      /**
       * @description Outlive a clean shutdown of the server.
       * @default null
       */
      keep_running: boolean | null;
      /**
       * @description Use this Jupyter kernel's environment.
       * @default null
       */
      kernel: string | null;
      /**
       * @description Use this interpreter.
       * @default null
       */
      python: string | null;
      /**
       * @description Dask resources of each worker.
       * @default null
       */
      resources: {
        [key: string]: number;
      } | null;
      /**
       * @description A variable for the cluster.
       * @default null
       */
      env: {
        [key: string]: string;
      } | null;
      /**
       * @description A shell line to run first.
       * @default null
       */
      prologue: string[] | null;
      /**
       * @description More options for the submit command.
       * @default null
       */
      directives: string[] | null;
      /**
       * @description Where workers spill to disk.
       * @default null
       */
      local_directory: string | null;
      /**
       * @description The workers' network interface, such as ib0.
       * @default null
       */
      interface: string | null;
      /**
       * @description The scheduler's, where it differs.
       * @default null
       */
      scheduler_interface: string | null;
      /**
       * @description More kinds of job, by name.
       * @default null
       */
      pools: {
        [key: string]: components['schemas']['Pool'];
      } | null;
      /** @default null */
      name: string | null;
      /** @default null */
      profile: string | null;
    };
    /**
     * Error
     * @description The body of every error. A request that is answered with this has changed nothing.
     */
    Error: {
      message: string;
      problems: components['schemas']['Problem'][];
      /** @default null */
      code: 'write_forbidden' | null;
    };
    /**
     * Fixed
     * @description Scaling that keeps a set number of jobs.
     */
    Fixed: {
      /**
       * @description discriminator enum property added by openapi-typescript
       * @enum {string}
       */
      mode: 'fixed';
      jobs: number;
    };
    /**
     * Gpu
     * @description The GPUs of one type in a partition.
     */
    Gpu: {
      type: string | null;
      total: number;
      free: number;
      per_node: number;
      /** @default false */
      mig: boolean;
      /** @default [] */
      features: string[];
    };
    /**
     * GpuUse
     * @description One GPU of a running job. None is what the driver does not tell, as of a MIG slice's use.
     */
    GpuUse: {
      id: number;
      /** @default null */
      name: string | null;
      /** @default null */
      utilization: number | null;
      /** @default null */
      memory_used_bytes: number | null;
      /** @default null */
      memory_total_bytes: number | null;
      /** @default null */
      idle_seconds: number | null;
    };
    /**
     * Held
     * @description Results that exist on one job only, and cannot be saved.
     */
    Held: {
      results: number;
      bytes: number;
    };
    /**
     * Imported
     * @description The spec read from such code, with a warning for each argument not honoured.
     */
    Imported: {
      spec: components['schemas']['Options'];
      warnings: components['schemas']['Problem'][];
    };
    /**
     * Job
     * @description One job of a cluster: a batch job, or a process on this machine, that runs workers.
     */
    Job: {
      id: string;
      /** @default main */
      pool: string;
      /** @enum {string} */
      state: 'pending' | 'starting' | 'running' | 'draining' | 'ended' | 'failed';
      /** @default null */
      reason: string | null;
      explanation: string;
      /**
       * @default none
       * @enum {string}
       */
      attention: 'none' | 'wait' | 'user' | 'site';
      /** @default null */
      node: string | null;
      /** @default 0 */
      workers: number;
      /** @default null */
      seconds_left: number | null;
      /** @default null */
      estimated_start: string | null;
      /** Format: date-time */
      submitted: string;
      /** @default null */
      exit_code: number | null;
      /** @default null */
      log_tail: string | null;
      /** @default null */
      held: components['schemas']['Held'] | null;
      /** @default [] */
      gpus: components['schemas']['GpuUse'][];
    };
    /**
     * KeptProfile
     * @description The values of a deleted profile, which only the clusters that named it can still use.
     */
    KeptProfile: {
      name: string;
      spec: components['schemas']['Options'];
      clusters: string[];
    };
    /**
     * Kernel
     * @description A Jupyter kernel, and whether a cluster can run in its environment.
     */
    Kernel: {
      name: string;
      display_name: string;
      /** @default true */
      usable: boolean;
      /** @default null */
      reason: string | null;
    };
    /**
     * Limits
     * @description The site's caps on the jobs of one cluster, and on the clusters that a user runs.
     */
    Limits: {
      max_jobs: number;
      max_clusters: number;
    };
    /**
     * LocalGpu
     * @description One GPU of this machine.
     *
     *     A Local spec asks for GPUs by number alone (`gpus`), and gets them in this order.
     */
    LocalGpu: {
      name: string;
      /** @default null */
      memory_bytes: number | null;
    };
    /**
     * Log
     * @description Part of a log. Ask again with `?offset=` set to `end` to follow it.
     */
    Log: {
      text: string;
      start: number;
      end: number;
    };
    /**
     * Machine
     * @description What Local can use: this machine, or Jupyter's share of it.
     */
    Machine: {
      cores: number;
      memory_bytes: number;
      /** @default 0 */
      gpus: number;
      /** @default [] */
      gpu_devices: components['schemas']['LocalGpu'][];
      /** @default [] */
      interfaces: string[];
    };
    /**
     * MessagePart
     * @description A piece of a cluster's message. One with a code repeats what another field holds.
     */
    MessagePart: {
      text: string;
      /** @default null */
      code: ('job_explanation' | 'log_line') | null;
      /** @default null */
      job: string | null;
    };
    /**
     * NodeSize
     * @description The nodes of a partition that have the same cores, memory, GPUs and features.
     */
    NodeSize: {
      count: number;
      cores: number;
      memory_bytes: number;
      /** @default {} */
      gpus: {
        [key: string]: number;
      };
      /** @default [] */
      features: string[];
    };
    /**
     * Options
     * @description Any part of a spec but its name: what a profile or a layer of defaults holds.
     */
    Options: {
      /**
       * @description Where the jobs run.
       * @default null
       */
      kind: ('local' | 'slurm' | 'pbs' | 'lsf' | 'sge') | null;
      /**
       * @description Nodes in a job. Each has its cores, memory, GPUs and workers.
       * @default null
       */
      nodes: number | null;
      /**
       * @description Cores per job.
       * @default null
       */
      cores: number | null;
      /**
       * @description Memory per job, such as 16g.
       * @default null
       */
      memory: string | null;
      /**
       * @description Worker processes in a job.
       * @default null
       */
      workers_per_job: number | null;
      /**
       * @description Tasks that a worker runs at once, if not one a core.
       * @default null
       */
      threads_per_worker: number | null;
      /**
       * @description GPUs per job.
       * @default null
       */
      gpus: number | null;
      /**
       * @description The GPU model. Alone, it means one GPU.
       * @default null
       */
      gpu_type: string | null;
      /**
       * @description The partition, or queue.
       * @default null
       */
      partition: string | null;
      /**
       * @description Slurm's quality of service.
       * @default null
       */
      qos: string | null;
      /**
       * @description The account to charge.
       * @default null
       */
      account: string | null;
      /**
       * @description Features that the node must have.
       * @default null
       */
      constraint: string | null;
      /**
       * @description The reservation to run in.
       * @default null
       */
      reservation: string | null;
      /**
       * @description How long a job may run, such as 2h.
       * @default null
       */
      walltime: string | null;
      /**
       * @description A fixed number of jobs, or a range.
       * @default null
       */
      scaling: (components['schemas']['Fixed'] | components['schemas']['Adaptive']) | null;
      /**
       * @description How long an idle job is kept, such as 5m, or 'auto'.
       * @default null
       */
      release_after: string | null;
      /**
       * @description How long it runs with no task, or 'never'.
       * @default null
       */
      stop_after: string | null;
      /**
       * @description Outlive a clean shutdown of the server.
       * @default null
       */
      keep_running: boolean | null;
      /**
       * @description Use this Jupyter kernel's environment.
       * @default null
       */
      kernel: string | null;
      /**
       * @description Use this interpreter.
       * @default null
       */
      python: string | null;
      /**
       * @description Dask resources of each worker.
       * @default null
       */
      resources: {
        [key: string]: number;
      } | null;
      /**
       * @description A variable for the cluster.
       * @default null
       */
      env: {
        [key: string]: string;
      } | null;
      /**
       * @description A shell line to run first.
       * @default null
       */
      prologue: string[] | null;
      /**
       * @description More options for the submit command.
       * @default null
       */
      directives: string[] | null;
      /**
       * @description Where workers spill to disk.
       * @default null
       */
      local_directory: string | null;
      /**
       * @description The workers' network interface, such as ib0.
       * @default null
       */
      interface: string | null;
      /**
       * @description The scheduler's, where it differs.
       * @default null
       */
      scheduler_interface: string | null;
      /**
       * @description More kinds of job, by name.
       * @default null
       */
      pools: {
        [key: string]: components['schemas']['Pool'];
      } | null;
    };
    /**
     * Partition
     * @description A partition or queue, and whether this user may submit to it.
     */
    Partition: {
      name: string;
      /** @default false */
      default: boolean;
      /** @default true */
      usable: boolean;
      /** @default null */
      reason: string | null;
      /** @default null */
      max_walltime_seconds: number | null;
      /** @default [] */
      qos: string[];
      /** @default [] */
      accounts: string[];
      /** @default [] */
      gpus: components['schemas']['Gpu'][];
      /** @default [] */
      nodes: components['schemas']['NodeSize'][];
    };
    /**
     * Pool
     * @description One more kind of job in a cluster. A field that is left out gets a default.
     */
    Pool: {
      /**
       * @description Nodes in a job. Each has its cores, memory, GPUs and workers.
       * @default null
       */
      nodes: number | null;
      /**
       * @description Cores per job.
       * @default null
       */
      cores: number | null;
      /**
       * @description Memory per job, such as 16g.
       * @default null
       */
      memory: string | null;
      /**
       * @description Worker processes in a job.
       * @default null
       */
      workers_per_job: number | null;
      /**
       * @description Tasks that a worker runs at once, if not one a core.
       * @default null
       */
      threads_per_worker: number | null;
      /**
       * @description GPUs per job.
       * @default null
       */
      gpus: number | null;
      /**
       * @description The GPU model. Alone, it means one GPU.
       * @default null
       */
      gpu_type: string | null;
      /**
       * @description The partition, or queue.
       * @default null
       */
      partition: string | null;
      /**
       * @description Slurm's quality of service.
       * @default null
       */
      qos: string | null;
      /**
       * @description Features that the node must have.
       * @default null
       */
      constraint: string | null;
      /**
       * @description The reservation to run in.
       * @default null
       */
      reservation: string | null;
      /**
       * @description How long a job may run, such as 2h.
       * @default null
       */
      walltime: string | null;
      /**
       * @description A fixed number of jobs, or a range.
       * @default null
       */
      scaling: (components['schemas']['Fixed'] | components['schemas']['Adaptive']) | null;
      /**
       * @description How long an idle job is kept, such as 5m, or 'auto'.
       * @default null
       */
      release_after: string | null;
      /**
       * @description Dask resources of each worker.
       * @default null
       */
      resources: {
        [key: string]: number;
      } | null;
      /**
       * @description More options for the submit command.
       * @default null
       */
      directives: string[] | null;
    };
    /**
     * PoolCheck
     * @description What one pool would start.
     */
    PoolCheck: {
      /** @default null */
      script: string | null;
      totals: components['schemas']['Totals'];
      /** @default null */
      estimated_start: string | null;
    };
    /**
     * PoolStatus
     * @description One pool of a cluster that has several. Its jobs name it in `pool`.
     */
    PoolStatus: {
      name: string;
      /** @default 0 */
      workers: number;
      /**
       * @default {
       *       "gpu_hours": 0,
       *       "core_hours": 0,
       *       "idle_gpu_hours": 0,
       *       "idle_core_hours": 0
       *     }
       */
      usage: components['schemas']['Usage'];
      /** @default null */
      trouble: string | null;
      /**
       * @default none
       * @enum {string}
       */
      attention: 'none' | 'wait' | 'user' | 'site';
    };
    /**
     * Problem
     * @description Something wrong with a request. `field` is a dotted path, or None for the whole of it.
     */
    Problem: {
      field: string | null;
      message: string;
    };
    /**
     * Profile
     * @description A named, partial spec that a cluster can start from.
     */
    Profile: {
      name: string;
      /** @enum {string} */
      source: 'site' | 'user';
      spec: components['schemas']['Options'];
    };
    /**
     * Qos
     * @description A Slurm quality of service that the user may ask for, with its limits.
     */
    Qos: {
      name: string;
      /** @default false */
      default: boolean;
      /** @default null */
      max_walltime_seconds: number | null;
      /** @default null */
      max_jobs: number | null;
      /** @default null */
      max_submitted_jobs: number | null;
      /** @default null */
      max_gpus: number | null;
      /** @default null */
      max_cores: number | null;
      /** @default null */
      max_memory_bytes: number | null;
    };
    /**
     * RemoteKernel
     * @description The process in which a notebook's offloaded cells run.
     */
    RemoteKernel: {
      id: string;
      notebook: string | null;
      kernel_id: string | null;
      job: string;
      busy: boolean;
      memory_bytes: number;
      gpu_memory_bytes: number | null;
      variables: number;
      /** @default [] */
      unsavable: string[];
      /** @default [] */
      processes: string[];
    };
    /**
     * Resolved
     * @description A spec with its profile and defaults filled in.
     *
     *     None means that the site chooses, or that the field does not apply.
     */
    Resolved: {
      /** @default 1 */
      nodes: number;
      cores: number;
      /** @default null */
      memory: string | null;
      workers_per_job: number;
      /** @default null */
      threads_per_worker: number | null;
      /** @default 0 */
      gpus: number;
      /** @default null */
      gpu_type: string | null;
      /** @default null */
      partition: string | null;
      /** @default null */
      qos: string | null;
      /** @default null */
      constraint: string | null;
      /** @default null */
      reservation: string | null;
      /** @default null */
      walltime: string | null;
      scaling: components['schemas']['Fixed'] | components['schemas']['Adaptive'];
      /** @default 5 min */
      release_after: string;
      /** @default {} */
      resources: {
        [key: string]: number;
      };
      /** @default [] */
      directives: string[];
      name: string;
      /** @enum {string} */
      kind: 'local' | 'slurm' | 'pbs' | 'lsf' | 'sge';
      /** @default null */
      profile: string | null;
      /** @default null */
      account: string | null;
      /** @default 1 h */
      stop_after: string;
      /** @default false */
      keep_running: boolean;
      /** @default null */
      kernel: string | null;
      /** @default null */
      python: string | null;
      /** @default {} */
      env: {
        [key: string]: string;
      };
      /** @default [] */
      prologue: string[];
      /** @default null */
      local_directory: string | null;
      /** @default null */
      interface: string | null;
      /** @default null */
      scheduler_interface: string | null;
      /** @default {} */
      pools: {
        [key: string]: components['schemas']['ResolvedPool'];
      };
    };
    /**
     * ResolvedPool
     * @description The jobs of one pool, with every default filled in. Its fields are those that a pool has.
     */
    ResolvedPool: {
      /** @default 1 */
      nodes: number;
      cores: number;
      /** @default null */
      memory: string | null;
      workers_per_job: number;
      /** @default null */
      threads_per_worker: number | null;
      /** @default 0 */
      gpus: number;
      /** @default null */
      gpu_type: string | null;
      /** @default null */
      partition: string | null;
      /** @default null */
      qos: string | null;
      /** @default null */
      constraint: string | null;
      /** @default null */
      reservation: string | null;
      /** @default null */
      walltime: string | null;
      scaling: components['schemas']['Fixed'] | components['schemas']['Adaptive'];
      /** @default 5 min */
      release_after: string;
      /** @default {} */
      resources: {
        [key: string]: number;
      };
      /** @default [] */
      directives: string[];
    };
    /**
     * Run
     * @description A run as the API shows it.
     *
     *     Its fields from `command` to `name`, sent back as they are, stage it again.
     */
    Run: {
      id: string;
      command: string[] | null;
      file: string | null;
      cwd: string;
      env: {
        [key: string]: string;
      };
      resources: {
        [key: string]: number;
      };
      /** @default main */
      pool: string;
      gpus: number[];
      /** @default null */
      ranks: number | 'all' | null;
      retries: number;
      /** @default {} */
      params: {
        [key: string]: boolean | number | string;
      };
      /** @default [] */
      literals: string[];
      /** @default null */
      snapshot: string | null;
      /** @default false */
      resume: boolean;
      name: string;
      /** @default null */
      sweep: string | null;
      /** @enum {string} */
      state: 'staged' | 'running' | 'completed' | 'failed' | 'stopped';
      message: string;
      /** @default false */
      cut_off: boolean;
      /** @default null */
      exit_code: number | null;
      /** @default null */
      world_size: number | null;
      /** @default null */
      failed_rank: number | null;
      /** @default null */
      job: string | null;
      /** @default 0 */
      attempts: number;
      /** Format: date-time */
      staged: string;
      /** @default null */
      started: string | null;
      /** @default null */
      ended: string | null;
      /** @default 0 */
      seconds: number;
      log_path: string;
      /** @default null */
      output: string | null;
      /** @default null */
      output_in_jupyter: string | null;
      /** @default {} */
      metrics: {
        [key: string]: number | string;
      };
      /** @default false */
      unread: boolean;
      /** @default [] */
      warnings: string[];
    };
    /**
     * RunCounts
     * @description How many of a cluster's runs are in each state.
     */
    RunCounts: {
      /** @default 0 */
      staged: number;
      /** @default 0 */
      running: number;
      /** @default 0 */
      completed: number;
      /** @default 0 */
      failed: number;
      /** @default 0 */
      stopped: number;
    };
    /**
     * RunMetrics
     * @description The answer to `GET runs/{id}/metrics`.
     */
    RunMetrics: {
      series: {
        [key: string]: components['schemas']['Curve'];
      };
      unread: boolean;
    };
    /**
     * RunPage
     * @description One page of a cluster's runs: the answer to `GET runs`.
     */
    RunPage: {
      runs: components['schemas']['Run'][];
      total: number;
      /** @default {} */
      sweeps: {
        [key: string]: components['schemas']['RunCounts'];
      };
    };
    /**
     * RunRequest
     * @description One run to stage. Give `command` or `file`. A field that is null counts as left out.
     */
    RunRequest: {
      /** @default null */
      command: string[] | null;
      /** @default null */
      file: string | null;
      /** @default null */
      cwd: string | null;
      /** @default null */
      env: {
        [key: string]: string;
      } | null;
      /** @default null */
      resources: {
        [key: string]: number;
      } | null;
      /** @default null */
      pool: string | null;
      /** @default null */
      gpus: number[] | null;
      /** @default null */
      ranks: number | 'all' | null;
      /** @default null */
      retries: number | null;
      /** @default null */
      params: {
        [key: string]: boolean | number | string;
      } | null;
      /** @default null */
      literals: string[] | null;
      /** @default null */
      snapshot: boolean | string | null;
      /** @default null */
      resume: boolean | null;
      /** @default null */
      name: string | null;
    };
    /**
     * Selection
     * @description Some of a cluster's runs. Give `ids` or `sweep`.
     */
    Selection: {
      /** @default null */
      ids: string[] | null;
      /** @default null */
      sweep: string | null;
    };
    /**
     * Site
     * @description Everything that a spec can ask for on this server.
     */
    Site: {
      slurm: components['schemas']['SlurmSite'];
      /** @default null */
      pbs: components['schemas']['SlurmSite'] | null;
      /** @default null */
      lsf: components['schemas']['SlurmSite'] | null;
      /** @default null */
      sge: components['schemas']['SlurmSite'] | null;
      local: components['schemas']['Machine'];
      kernels: components['schemas']['Kernel'][];
      profiles: components['schemas']['Profile'][];
      /** @default [] */
      kept_profiles: components['schemas']['KeptProfile'][];
      limits: components['schemas']['Limits'];
      /** @default [] */
      problems: components['schemas']['Problem'][];
    };
    /**
     * SlurmSite
     * @description What Slurm, or another batch system, has for this user, or why it cannot be used.
     */
    SlurmSite: {
      available: boolean;
      /** @default null */
      reason: string | null;
      /** @default null */
      reason_code: ('not_installed' | 'not_answering') | null;
      /** @default null */
      submit_host: string | null;
      /** @default [] */
      partitions: components['schemas']['Partition'][];
      /** @default [] */
      qos: components['schemas']['Qos'][];
      /** @default [] */
      accounts: components['schemas']['Account'][];
      /** @default {} */
      unknown: {
        [key: string]: string;
      };
    };
    /**
     * Spec
     * @description A cluster as the user asks for it. A field that is left out gets a default.
     */
    Spec: {
      /**
       * @description Where the jobs run.
       * @default null
       */
      kind: ('local' | 'slurm' | 'pbs' | 'lsf' | 'sge') | null;
      /**
       * @description Nodes in a job. Each has its cores, memory, GPUs and workers.
       * @default null
       */
      nodes: number | null;
      /**
       * @description Cores per job.
       * @default null
       */
      cores: number | null;
      /**
       * @description Memory per job, such as 16g.
       * @default null
       */
      memory: string | null;
      /**
       * @description Worker processes in a job.
       * @default null
       */
      workers_per_job: number | null;
      /**
       * @description Tasks that a worker runs at once, if not one a core.
       * @default null
       */
      threads_per_worker: number | null;
      /**
       * @description GPUs per job.
       * @default null
       */
      gpus: number | null;
      /**
       * @description The GPU model. Alone, it means one GPU.
       * @default null
       */
      gpu_type: string | null;
      /**
       * @description The partition, or queue.
       * @default null
       */
      partition: string | null;
      /**
       * @description Slurm's quality of service.
       * @default null
       */
      qos: string | null;
      /**
       * @description The account to charge.
       * @default null
       */
      account: string | null;
      /**
       * @description Features that the node must have.
       * @default null
       */
      constraint: string | null;
      /**
       * @description The reservation to run in.
       * @default null
       */
      reservation: string | null;
      /**
       * @description How long a job may run, such as 2h.
       * @default null
       */
      walltime: string | null;
      /**
       * @description A fixed number of jobs, or a range.
       * @default null
       */
      scaling: (components['schemas']['Fixed'] | components['schemas']['Adaptive']) | null;
      /**
       * @description How long an idle job is kept, such as 5m, or 'auto'.
       * @default null
       */
      release_after: string | null;
      /**
       * @description How long it runs with no task, or 'never'.
       * @default null
       */
      stop_after: string | null;
      /**
       * @description Outlive a clean shutdown of the server.
       * @default null
       */
      keep_running: boolean | null;
      /**
       * @description Use this Jupyter kernel's environment.
       * @default null
       */
      kernel: string | null;
      /**
       * @description Use this interpreter.
       * @default null
       */
      python: string | null;
      /**
       * @description Dask resources of each worker.
       * @default null
       */
      resources: {
        [key: string]: number;
      } | null;
      /**
       * @description A variable for the cluster.
       * @default null
       */
      env: {
        [key: string]: string;
      } | null;
      /**
       * @description A shell line to run first.
       * @default null
       */
      prologue: string[] | null;
      /**
       * @description More options for the submit command.
       * @default null
       */
      directives: string[] | null;
      /**
       * @description Where workers spill to disk.
       * @default null
       */
      local_directory: string | null;
      /**
       * @description The workers' network interface, such as ib0.
       * @default null
       */
      interface: string | null;
      /**
       * @description The scheduler's, where it differs.
       * @default null
       */
      scheduler_interface: string | null;
      /**
       * @description More kinds of job, by name.
       * @default null
       */
      pools: {
        [key: string]: components['schemas']['Pool'];
      } | null;
      name: string;
      /**
       * @description A preset to start from.
       * @default null
       */
      profile: string | null;
    };
    /**
     * StartOptions
     * @description The optional body of `POST start`.
     */
    StartOptions: {
      /** @default null */
      log_level: ('debug' | 'info' | 'warning' | 'error') | null;
      /** @default false */
      wait_for_running: boolean;
    };
    /**
     * Stored
     * @description What the store holds of a cluster. Variables stay there after it has stopped.
     */
    Stored: {
      /** @default 0 */
      results: number;
      /** @default 0 */
      variables: number;
      /** @default 0 */
      bytes: number;
    };
    /**
     * SweepRequest
     * @description A file to run once for each combination of some values, as `dask offload run` takes them.
     */
    SweepRequest: {
      file: string;
      /** @default null */
      arguments: string | null;
      /** @default null */
      sets: string[] | null;
      /** @default null */
      trials: number | null;
      /** @default null */
      resources: {
        [key: string]: number;
      } | null;
      /** @default null */
      pool: string | null;
      /** @default null */
      ranks: number | 'all' | null;
      /** @default null */
      snapshot: boolean | null;
      /** @default null */
      resume: boolean | null;
    };
    /**
     * SweepSize
     * @description What a sweep would stage.
     */
    SweepSize: {
      runs: number;
    };
    /**
     * Totals
     * @description What a cluster adds up to at the greatest number of jobs that its scaling allows.
     */
    Totals: {
      jobs: number;
      workers: number;
      cores: number;
      gpus: number;
      memory_bytes: number | null;
      memory_per_worker_bytes: number | null;
    };
    /**
     * Usage
     * @description The GPU and core hours since the cluster's last start.
     *
     *     The idle hours are part of the others.
     */
    Usage: {
      /** @default 0 */
      gpu_hours: number;
      /** @default 0 */
      core_hours: number;
      /** @default 0 */
      idle_gpu_hours: number;
      /** @default 0 */
      idle_core_hours: number;
    };
  };
  responses: never;
  parameters: never;
  requestBodies: never;
  headers: never;
  pathItems: never;
}
export type $defs = Record<string, never>;
export type operations = Record<string, never>;
