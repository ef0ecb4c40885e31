/** The state that all dashboard panes share. */

import { TranslationBundle } from '@jupyterlab/translation';
import { Poll } from '@lumino/polling';

import { messageOf } from '../api/client';
import { DashboardApi, NotProxied } from '../api/dashboard';
import { Cluster } from '../api/types';
import { ClusterModel } from '../model/clusters';
import { PolledModel } from '../model/polled';
import { isLive } from '../model/rules';
import { Route, routesTo } from './address';
import { Plot } from './plots';

/** One of our clusters, or the dashboard of one that was made elsewhere. */
export type Selection = { name?: string; address?: string };

/** A dashboard that answers. `start` changes whenever its scheduler is another. */
export interface Dashboard extends Route {
  start: string;
  plots: Plot[];
}

/** Which cluster is selected, and its dashboard, which every pane shows a part of. */
export class DashboardModel extends PolledModel {
  selection: Selection = {};
  /** What is watched while nothing else is selected. */
  private defaultAddress = '';

  private readonly panes = new Set<object>();
  protected readonly poll: Poll;
  /** The last answer, or why there was none, and the `target` that it is of. */
  private known: { target: string; answer: Dashboard | string } | null = null;
  private asked: string | null = null;
  /** Addresses that only the browser reaches. Each further refusal would be logged by Jupyter. */
  private readonly unproxied = new Set<string>();

  constructor(
    private readonly api: DashboardApi,
    private readonly clusters: ClusterModel,
    private readonly trans: TranslationBundle,
  ) {
    super();
    this.poll = new Poll({
      name: 'dask-offload:dashboard',
      factory: () => this.load(),
      frequency: { interval: 3000 },
      // A scheduler imports Bokeh at the first request, so none is made before a pane needs it.
      standby: () => !this.panes.size,
    });
    clusters.changed.connect(() => this.follow());
  }

  get address(): string | null {
    const { name, address } = this.selection;
    // A selected cluster may have been deleted since.
    const hasCluster = name && (!this.clusters.clusters || this.clusters.find(name));
    return address ?? ((!hasCluster && this.defaultAddress) || null);
  }

  /** The selected cluster. Until there is one, the first that runs stands in. */
  get cluster(): Cluster | undefined {
    if (this.address) {
      return undefined;
    }
    const all = this.clusters.clusters ?? [];
    return this.clusters.find(this.selection.name ?? '') ?? all.find(isLive) ?? all[0];
  }

  /** The dashboard; or why there is none; or null while that is not known yet. */
  get current(): Dashboard | string | null {
    const { known } = this;
    return this.obstacle ?? (known?.target === this.target ? known.answer : null);
  }

  select(selection: Selection): void {
    this.selection = selection;
    this.follow();
  }

  setDefaultAddress(address: string): void {
    this.defaultAddress = address.trim();
    this.follow();
  }

  /** Say whether a pane is in sight. */
  watch(pane: object, seen: boolean): void {
    this.clusters.watch(pane, seen ? 'fast' : null);
    if (!seen) {
      this.panes.delete(pane);
    } else if (this.panes.add(pane).size === 1) {
      void this.poll.refresh();
    }
  }

  /** Ask a dashboard by its address, without selecting it. Rejects with the reason. */
  async visit(address: string): Promise<Dashboard> {
    const [route, fallback] = routesTo(address, this.api.baseUrl);
    if (!route) {
      throw new Error(
        this.trans.__('Give an http or https address, such as http://127.0.0.1:8787, or a port.'),
      );
    }
    const ask = async (way: Route): Promise<Dashboard> => {
      const [plots, start] = await Promise.all([this.api.plots(way), this.api.schedulerId(way)]);
      return { ...way, start, plots };
    };
    if (fallback && this.unproxied.has(address)) {
      return ask(fallback);
    }
    try {
      return await ask(route);
    } catch (error) {
      if (!fallback || !(error instanceof NotProxied)) {
        throw error;
      }
      // Jupyter does not go there, but the user's browser may. If not, the proxy is the way out.
      const dashboard = await ask(fallback).catch(() => Promise.reject(error));
      this.unproxied.add(address);
      return dashboard;
    }
  }

  /** Bring `current` up to date. */
  async load(): Promise<void> {
    const { address, cluster, target } = this;
    const url = cluster?.dashboard_url;
    let asking: Promise<Dashboard>;
    if (address) {
      asking = this.visit(address);
    } else if (
      url &&
      !this.obstacle &&
      (this.current === null || typeof this.current === 'string')
    ) {
      const route = { root: new URL(url, this.api.baseUrl).href, query: '', isDirect: false };
      asking = this.api.plots(route).then(plots => ({ ...route, start: target, plots }));
    } else {
      return;
    }
    this.asked = target;
    const answer = await asking.catch((error: unknown) => messageOf(error));
    if (target === this.target) {
      this.known = { target, answer };
      this.changedSignal.emit();
    }
  }

  private get target(): string {
    const { address, cluster } = this;
    return address ?? `${cluster?.name} ${cluster?.connection?.address}`;
  }

  /** Why there is no dashboard to ask. */
  private get obstacle(): string | null {
    const { address, cluster, clusters, trans } = this;
    if (address) {
      return null;
    }
    // The plots' websockets are gone as well, and come back only with a new page.
    if (clusters.listError) {
      return clusters.listError;
    }
    if (!cluster) {
      return clusters.clusters && trans.__('There is no cluster to show yet.');
    }
    const { name, state, dashboard_url: url, holder } = cluster;
    if (state === 'running' && holder && !url) {
      return trans.__('The dashboard of %1 is on another Jupyter server: %2.', name, holder);
    }
    return {
      running: url ? null : trans.__('%1 is starting.', name),
      starting: trans.__('%1 is starting.', name),
      stopping: trans.__('%1 is stopping.', name),
      stopped: trans.__('%1 is stopped.', name),
      failed: trans.__('%1 has failed. Its card says why.', name),
    }[state];
  }

  private follow(): void {
    if (this.obstacle) {
      this.known = this.asked = null;
    } else if (this.panes.size && this.target !== this.asked) {
      void this.load();
    }
    this.changedSignal.emit();
  }
}
