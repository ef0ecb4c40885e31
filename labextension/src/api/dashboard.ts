/** HTTP calls to a Dask dashboard, through Jupyter or on another site. */

import { ServerConnection } from '@jupyterlab/services';
import { TranslationBundle } from '@jupyterlab/translation';

import { Route, urlOf } from '../dashboard/address';
import { parsePlots, Plot, USUAL_PLOTS } from '../dashboard/plots';
import { ApiError } from './client';

const PLOT_LIST = 'individual-plots.json';
/** A route that jupyter-server-proxy always has. */
const PROXY_INFO = 'server-proxy/servers-info';
const OTHER_SITE_TIMEOUT_MS = 8000;

/** Jupyter will not pass a request on to that address, which the browser may still reach. */
export class NotProxied extends ApiError {}

/** What a Dask dashboard says of itself. Rejects with `ApiError`. */
export class DashboardApi {
  /** Lists that another site keeps from this page. Each try would log an error in the browser. */
  private readonly unreadable = new Set<string>();

  constructor(
    private readonly settings: ServerConnection.ISettings,
    private readonly trans: TranslationBundle,
  ) {}

  get baseUrl(): string {
    return this.settings.baseUrl;
  }

  async plots(route: Route): Promise<Plot[]> {
    const url = urlOf(route, PLOT_LIST);
    const plots = route.isDirect
      ? await this.plotsElsewhere(url)
      : parsePlots(await this.read(url));
    if (!plots.length) {
      throw new ApiError(
        this.trans.__("It has no plots. Install Bokeh beside it: pip install 'dask[diagnostics]'"),
      );
    }
    return plots;
  }

  /** What tells one scheduler from the next at the same address. Another site does not say. */
  async schedulerId(route: Route): Promise<string> {
    if (route.isDirect) {
      return route.root;
    }
    const { id } = (await this.read(urlOf(route, 'json/identity.json'))) as { id?: unknown };
    return String(id);
  }

  /** Not through `ServerConnection`, whose headers are for Jupyter alone. */
  private async plotsElsewhere(url: string): Promise<Plot[]> {
    const { fetch } = this.settings;
    const signal = AbortSignal.timeout(OTHER_SITE_TIMEOUT_MS);
    const ask = (init: RequestInit): Promise<Response | null> => {
      const request = new Request(url, { ...init, signal, cache: 'no-store', referrer: '' });
      return fetch(request).catch(() => null);
    };
    const response = this.unreadable.has(url) ? null : await ask({ credentials: 'omit' });
    if (response && (response.status === 404 || response.status >= 500)) {
      throw new ApiError(this.explain(response.status), response.status);
    }
    const list: unknown = response?.ok && (await response.json().catch(() => null));
    if (list) {
      return parsePlots(list);
    }
    // Dask sends no CORS headers, and a login may be in the way. This shows that something answers.
    if (!(await ask({ mode: 'no-cors', credentials: 'include' }))) {
      throw new ApiError(
        this.trans.__(
          'This browser gets no answer from %1. The cluster may have stopped. Check that the address opens in a browser tab.',
          new URL(url).host,
        ),
      );
    }
    this.unreadable.add(url);
    return USUAL_PLOTS;
  }

  private async askJupyter(url: string): Promise<Response> {
    const { settings, trans } = this;
    try {
      // By cookie, as a pane's page is: the proxy would pass a token on to whatever listens there.
      const baseUrl = new URL('/', settings.baseUrl).href;
      return await ServerConnection.makeRequest(url, {}, { ...settings, baseUrl, token: '' });
    } catch {
      throw new ApiError(trans.__('The Jupyter server does not answer.'));
    }
  }

  private async read(url: string): Promise<object> {
    const response = await this.askJupyter(url);
    const text = await response.text();
    const { ok, status, headers } = response;
    if (ok && text.startsWith('{')) {
      return JSON.parse(text) as object;
    }
    const obstacle = await this.whyNotProxied(url, status);
    if (obstacle) {
      throw new NotProxied(obstacle, status);
    }
    // Our own proxy, and a scheduler without Bokeh, answer in a sentence.
    const isSentence = headers.get('Content-Type')?.startsWith('text/plain') && text.length < 500;
    throw new ApiError(isSentence ? text : this.explain(status), status);
  }

  private async whyNotProxied(url: string, status: number): Promise<string | null> {
    const { baseUrl, trans } = this;
    const proxy = new URL('proxy/', baseUrl).href;
    if (!url.startsWith(proxy)) {
      return null;
    }
    const host = /^([^/:]+):\d+\//.exec(url.slice(proxy.length))?.[1];
    if (status === 403 && host) {
      return trans.__(
        "Jupyter's proxy may not reach %1. Use 127.0.0.1 for a cluster on this machine, or ask the administrator to add the host to ServerProxy.host_allowlist.",
        host,
      );
    }
    // A 404 may also be the answer of whatever listens there.
    if (status === 404 && (await this.askJupyter(baseUrl + PROXY_INFO)).status === 404) {
      return trans.__(
        "This address needs jupyter-server-proxy. Install or enable it in Jupyter's environment, and restart Jupyter: pip install jupyter-server-proxy",
      );
    }
    return null;
  }

  private explain(status: number): string {
    const { trans } = this;
    if (status === 403) {
      return trans.__('The Jupyter server does not let you see this dashboard.');
    }
    return status >= 500
      ? trans.__('Nothing answers there. The cluster may have stopped.')
      : trans.__('What answers there is not a Dask dashboard.');
  }
}
