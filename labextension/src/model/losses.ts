/** What an action would lose, a sentence for each thing. An action that loses none needs no question. */

import { TranslationBundle } from '@jupyterlab/translation';

import { BackgroundCell, Cluster, Job, RemoteKernel } from '../api/types';
import { isUnderWay } from './background';
import { RUN_STATES } from './describe';
import { OfNotebook } from './notebooks';

const MOST_NAMED = 20;

const present = (...sentences: (string | false)[]): string[] =>
  sentences.filter(sentence => sentence !== false);

/** Those that run in these kernels, and those behind them. Any other would go to the next job. */
function cellsOf(kernels: RemoteKernel[], cells: BackgroundCell[]): BackgroundCell[] {
  const queues = cells
    .filter(({ kernel, state }) => state === 'running' && kernels.some(({ id }) => id === kernel))
    .map(({ queue }) => queue);
  return cells.filter(({ queue }) => queues.includes(queue));
}

export class Losses {
  constructor(
    private readonly trans: TranslationBundle,
    private readonly notebookOf: (owned: OfNotebook) => string,
  ) {}

  ofStop({ background, jobs, kernels, results, runs, tasks }: Cluster): string[] {
    const { trans } = this;
    // Each run and each cell is a task as well.
    const others = tasks - runs.running - kernels.filter(({ busy }) => busy).length;
    return present(
      ...this.ofEnding(jobs, kernels, background),
      runs.running > 0 &&
        trans._n('%1 run will be cut off.', '%1 runs will be cut off.', runs.running),
      others > 0 &&
        trans._n('%1 unfinished task will be lost.', '%1 unfinished tasks will be lost.', others),
      results > 0 && trans._n('%1 result will be lost.', '%1 results will be lost.', results),
    );
  }

  /** Never empty. */
  ofDelete(cluster: Cluster): string[] {
    const { trans } = this;
    const runs = RUN_STATES.reduce((sum, state) => sum + cluster.runs[state], 0);
    return present(
      ...this.ofStop(cluster),
      runs > 0 &&
        trans._n('The list of %1 run will be lost.', 'The list of %1 runs will be lost.', runs),
      trans.__("The cluster's settings and logs will be lost."),
    );
  }

  /** A job that is released by name ends whatever it holds. */
  ofRelease({ background, kernels }: Cluster, job: Job): string[] {
    const { trans } = this;
    const own = kernels.filter(kernel => kernel.job === job.id);
    return present(
      ...this.ofEnding([job], own, cellsOf(own, background)),
      job.state === 'draining' &&
        trans.__('It is being given back already. What it has not saved yet may be lost.'),
      // The scheduler finds out what holds a job only as it gives that job back.
      job.state === 'running' &&
        !job.held &&
        trans.__(
          'Any task or run on it will be cut off. An actor, or a result that cannot be saved, will be lost.',
        ),
    );
  }

  /** Results that cannot be saved keep an idle job, but variables do so only for a while. */
  ofReleasingIdle({ kernels }: Cluster): string[] {
    const busyJobs = kernels.filter(({ busy }) => busy).map(({ job }) => job);
    return this.withTheirJobs(kernels.filter(({ job }) => !busyJobs.includes(job)));
  }

  /** `scaling` is as it will be sent, and may be anything. */
  ofScaling({ jobs, kernels }: Cluster, pool: string, scaling: unknown): string[] {
    const { jobs: fixed, maximum } = (scaling ?? {}) as { jobs?: unknown; maximum?: unknown };
    const running = jobs.filter(job => job.pool === pool && job.state === 'running');
    const isFewer = Number(fixed ?? maximum) < running.length;
    return this.withTheirJobs(
      isFewer ? kernels.filter(({ job }) => running.some(({ id }) => id === job)) : [],
    );
  }

  ofRestart({ background }: Cluster, kernel: RemoteKernel): string[] {
    return this.ofEnding([], [kernel], cellsOf([kernel], background));
  }

  ofCells(cells: BackgroundCell[]): string[] {
    const { notebookOf, trans } = this;
    return cells.filter(isUnderWay).map(cell => {
      const facts = [cell.number, notebookOf(cell), cell.title];
      return cell.state === 'running'
        ? trans.__(
            'Background cell [%1] of %2, “%3”, will be interrupted. What it has done is kept, as far as it can be.',
            ...facts,
          )
        : trans.__('Background cell [%1] of %2, “%3”, will not run.', ...facts);
    });
  }

  private ofEnding(jobs: Job[], kernels: RemoteKernel[], cells: BackgroundCell[]): string[] {
    const { notebookOf, trans } = this;
    const inBackground = cells.filter(({ state }) => state === 'running').map(cell => cell.kernel);
    const losing = kernels.filter(kernel => this.unsavable(kernel));
    const isNamed = ({ id, held }: Job): boolean =>
      !held?.results && losing.some(({ job }) => job === id);
    return [
      ...losing.map(kernel =>
        trans.__(
          '%1 will lose what cannot be saved: %2.',
          notebookOf(kernel),
          this.unsavable(kernel),
        ),
      ),
      ...jobs
        .filter(job => job.held && !isNamed(job))
        .map(job => trans.__('Job %1 will lose what it cannot save. %2', job.id, job.explanation)),
      ...kernels.flatMap(({ processes = [] }) =>
        processes.map(command => trans.__('A process that a cell started will end: %1', command)),
      ),
      ...this.ofCells(cells),
      ...kernels
        .filter(({ busy, id }) => busy && !inBackground.includes(id))
        .map(kernel =>
          trans.__(
            'The running cell of %1 will be interrupted. What it has done is then saved, as far as it can be.',
            notebookOf(kernel),
          ),
        ),
    ];
  }

  private withTheirJobs(kernels: RemoteKernel[]): string[] {
    return kernels
      .filter(kernel => this.unsavable(kernel))
      .map(kernel =>
        this.trans.__(
          'When job %1 goes, %2 will lose what cannot be saved: %3.',
          kernel.job,
          this.notebookOf(kernel),
          this.unsavable(kernel),
        ),
      );
  }

  private unsavable({ unsavable = [] }: RemoteKernel): string {
    const named = unsavable.slice(0, MOST_NAMED).join(', ');
    const rest = unsavable.length - MOST_NAMED;
    return rest > 0 ? this.trans.__('%1 and %2 more', named, rest) : named;
  }
}
