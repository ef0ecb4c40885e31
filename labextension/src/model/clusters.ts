/** The state behind the sidebar: the polled clusters and the site. */

import { Poll } from '@lumino/polling';
import { ISignal, Signal } from '@lumino/signaling';

import { Api, KernelSignal, messageOf, problemsOf } from '../api/client';
import { Cluster, Problem, Site, SpecInput } from '../api/types';
import { findNews, News } from './news';
import { PolledModel } from './polled';
import { fieldOf, MAIN } from './pools';
import { isWaiting } from './rules';

const SLOW_INTERVAL_MS = 15_000;
const LONGEST_BACKOFF_MS = 60_000;
const BY_NAME = new Intl.Collator([], { numeric: true });

/** How fresh a view needs the clusters to be. */
export type Pace = 'fast' | 'slow';

/** What the panel knows of the clusters and the site, and the way to change them. */
export class ClusterModel extends PolledModel {
  /** Null until the server first answers. */
  clusters: readonly Cluster[] | null = null;
  site: Site | null = null;

  /** Why `clusters` or `site` could not be read the last time. */
  listError: string | null = null;
  siteError: string | null = null;

  private readonly busy = new Set<string>();
  private readonly refusals = new Map<string, Problem[]>();
  private readonly newsSignal = new Signal<this, News>(this);
  protected readonly poll: Poll;
  private readonly watchers = new Map<object, Pace>();
  private byName = new Map<string, Cluster>();
  private intervalMs = 2000;
  private revision = 0;

  constructor(readonly api: Api) {
    super();
    this.poll = new Poll({
      name: 'dask-offload:clusters',
      factory: () => this.fetchClusters(),
      standby: () => this.isResting,
    });
    this.pace();
  }

  get news(): ISignal<this, News> {
    return this.newsSignal;
  }

  /** Say that a view of the clusters is in sight, or with null that it no longer is. */
  watch(view: object, pace: Pace | null): void {
    if (pace === (this.watchers.get(view) ?? null)) {
      return;
    }
    if (pace) {
      this.watchers.set(view, pace);
    } else {
      this.watchers.delete(view);
    }
    this.pace();
    if (pace) {
      void this.poll.refresh();
    }
  }

  setRefreshSeconds(seconds: number): void {
    this.intervalMs = seconds * 1000;
    this.pace();
  }

  find(name: string): Cluster | undefined {
    return this.byName.get(name);
  }

  isBusy(name: string): boolean {
    return this.busy.has(name);
  }

  /** Why the last action on a cluster failed. */
  refusal(name: string): Problem[] {
    return this.refusals.get(name) ?? [];
  }

  dismissRefusal(name: string): void {
    this.refusals.delete(name);
    this.changedSignal.emit();
  }

  /** Read the clusters now, even while the poll rests. A failure is kept in `listError`. */
  async refresh(): Promise<void> {
    await this.fetchClusters().catch(() => undefined);
  }

  /** `askSlurm` is for a user's action only. A failure is kept in `siteError`. */
  async loadSite(askSlurm = false): Promise<void> {
    try {
      this.site = await this.api.site(askSlurm);
      this.siteError = null;
    } catch (error) {
      this.siteError = messageOf(error);
    }
    this.changedSignal.emit();
  }

  /** Read the clusters and the site, after a change to both. */
  async reload(): Promise<void> {
    await Promise.all([this.refresh(), this.loadSite()]);
  }

  /** Rejects, so that the form can show the problems beside its fields. */
  async create(spec: SpecInput): Promise<Cluster> {
    return this.store(await this.api.create(spec));
  }

  /** Rejects, as `create` does. */
  async change(name: string, changes: SpecInput): Promise<Cluster> {
    return this.store(await this.api.change(name, changes));
  }

  start(name: string): Promise<boolean> {
    return this.attempt(name, async () => this.store(await this.api.start(name)));
  }

  stop(name: string): Promise<boolean> {
    return this.attempt(name, async () => this.store(await this.api.stop(name)));
  }

  scale(name: string, scaling: unknown, pool = MAIN): Promise<boolean> {
    return this.attempt(name, () => this.change(name, { [fieldOf(pool, 'scaling')]: scaling }));
  }

  release(name: string, job: string | null): Promise<boolean> {
    return this.attempt(name, async () => this.store(await this.api.release(name, job)));
  }

  signalKernel(name: string, kernel: string, signal: KernelSignal): Promise<boolean> {
    return this.attempt(name, async () =>
      this.store(await this.api.signalKernel(name, kernel, signal)),
    );
  }

  /** As `attempt`, for an action whose answer is not the cluster. */
  act(name: string, action: () => Promise<unknown>): Promise<boolean> {
    return this.attempt(name, async () => {
      await action();
      await this.refresh();
    });
  }

  delete(name: string): Promise<boolean> {
    return this.attempt(name, async () => {
      await this.api.delete(name);
      this.revision++;
      this.replace((this.clusters ?? []).filter(cluster => cluster.name !== name));
    });
  }

  /** Run an action on one cluster. Where it fails, keep the reason for the card and say false. */
  async attempt(name: string, action: () => Promise<unknown>): Promise<boolean> {
    this.busy.add(name);
    this.dismissRefusal(name);
    try {
      await action();
      return true;
    } catch (error) {
      this.refusals.set(name, problemsOf(error));
      return false;
    } finally {
      this.busy.delete(name);
      this.changedSignal.emit();
    }
  }

  private get isResting(): boolean {
    // One look after the page loads tells whether anything is waiting.
    const hasLooked = this.clusters !== null || this.listError !== null;
    return !this.watchers.size && hasLooked && !this.clusters?.some(isWaiting);
  }

  private pace(): void {
    const isFast = [...this.watchers.values()].includes('fast');
    const interval = isFast ? this.intervalMs : Math.max(this.intervalMs, SLOW_INTERVAL_MS);
    this.poll.frequency = { interval, backoff: true, max: Math.max(interval, LONGEST_BACKOFF_MS) };
  }

  private async fetchClusters(): Promise<void> {
    const revision = this.revision;
    try {
      const clusters = await this.api.clusters();
      this.listError = null;
      // A list that was asked for before an action was answered would undo it on screen.
      if (revision === this.revision) {
        this.replace(clusters);
      }
    } catch (error) {
      this.listError = messageOf(error);
      this.changedSignal.emit();
      throw error;
    }
  }

  private store(cluster: Cluster): Cluster {
    this.revision++;
    this.replace([...(this.clusters ?? []).filter(({ name }) => name !== cluster.name), cluster]);
    return cluster;
  }

  private replace(clusters: Cluster[]): void {
    const news = clusters.flatMap(cluster => {
      const before = this.find(cluster.name);
      return (before && findNews(before, cluster, Date.now())) ?? [];
    });
    // By name, not by state, so that no card moves from under the pointer.
    this.clusters = clusters.sort((a, b) => BY_NAME.compare(a.name, b.name));
    this.byName = new Map(clusters.map(cluster => [cluster.name, cluster]));
    for (const name of this.refusals.keys()) {
      if (!this.find(name)) {
        this.refusals.delete(name);
      }
    }
    this.changedSignal.emit();
    news.forEach(item => this.newsSignal.emit(item));
  }
}
