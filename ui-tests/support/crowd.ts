/** More clusters and jobs than a test machine could run, made from one real answer. */

import { Cluster, Job } from '../../labextension/src/api/types';

const GIB = 2 ** 30;

/** A quarter of each cluster's jobs run, on one GPU each. `tick` changes every figure. */
export function crowd(
  real: Cluster,
  clusters: number,
  jobsEach: (index: number) => number,
  tick = 0,
): Cluster[] {
  return Array.from({ length: clusters }, (_, index) => {
    const count = jobsEach(index);
    const running = Math.ceil(count / 4);
    const jobs = Array.from({ length: count }, (_, task): Job => {
      const runs = task < running;
      const use = { utilization: (37 * (task + tick + 1)) % 100, idle_seconds: 0 };
      const memory = { memory_used_bytes: 11.5 * GIB, memory_total_bytes: 40 * GIB };
      return {
        id: `${4812 + index}_${task}`,
        pool: 'main',
        state: runs ? 'running' : 'pending',
        reason: runs ? null : 'Resources',
        explanation: runs ? 'It is running tasks.' : 'It waits for a node with room for it.',
        attention: runs ? 'none' : 'wait',
        node: runs ? `gpu${task}` : null,
        workers: Number(runs),
        seconds_left: runs ? 1500 - 60 * (tick % 20) : null,
        estimated_start: null,
        submitted: '2030-01-01T00:00:00Z',
        exit_code: null,
        log_tail: null,
        held: null,
        gpus: runs ? [{ id: 0, name: 'A100', ...use, ...memory }] : [],
      };
    });
    const name = `sweep-${index + 1}`;
    const asked = {
      kind: 'slurm',
      partition: 'BigCats',
      gpus: 1,
      cores: 12,
      memory: '96 GiB',
      gpu_type: 'a100',
      walltime: '30 min',
    } as const;
    return {
      ...real,
      name,
      resolved: real.resolved && {
        ...real.resolved,
        ...asked,
        scaling: { mode: 'fixed', jobs: count },
      },
      state: 'running',
      message: `${running} running, ${count - running} waiting.`,
      message_parts: [],
      attention: 'wait',
      workers: running,
      jobs,
    };
  });
}
