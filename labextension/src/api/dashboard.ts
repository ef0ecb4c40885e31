import { ServerConnection } from '@jupyterlab/services';
import { TranslationBundle } from '@jupyterlab/translation';

import { parsePlots, Plot } from '../dashboard/plots';
import { ApiError } from './client';

/** What a Dask dashboard says of itself. `root` is on Jupyter's origin. Rejects with `ApiError`. */
export class DashboardApi {
  constructor(
    private readonly settings: ServerConnection.ISettings,
    private readonly trans: TranslationBundle,
  ) {}

  get baseUrl(): string {
    return this.settings.baseUrl;
  }

  async plots(root: string): Promise<Plot[]> {
    const plots = parsePlots(await this.read(`${root}individual-plots.json`));
    if (!plots.length) {
      throw new ApiError(
        this.trans.__("It has no plots. Install Bokeh beside it: pip install 'dask[diagnostics]'"),
      );
    }
    return plots;
  }

  /** What tells one scheduler from the next at the same address. */
  async schedulerId(root: string): Promise<string> {
    const { id } = (await this.read(`${root}json/identity.json`)) as { id?: unknown };
    return String(id);
  }

  private async read(url: string): Promise<object> {
    const { settings, trans } = this;
    let response: Response;
    try {
      // By cookie, as a pane's page is: the proxy would pass a token on to whatever listens there.
      const baseUrl = new URL('/', settings.baseUrl).href;
      response = await ServerConnection.makeRequest(url, {}, { ...settings, baseUrl, token: '' });
    } catch {
      throw new ApiError(trans.__('The Jupyter server does not answer.'));
    }
    const text = await response.text();
    const { ok, status, headers } = response;
    if (ok && text.startsWith('{')) {
      return JSON.parse(text) as object;
    }
    // Our own proxy, and a scheduler without Bokeh, answer in a sentence.
    const isSentence = headers.get('Content-Type')?.startsWith('text/plain') && text.length < 500;
    throw new ApiError(isSentence ? text : this.explain(url, status), status);
  }

  private explain(url: string, status: number): string {
    const { trans } = this;
    const host = /\/proxy\/([^/:]+):\d+\//.exec(url)?.[1];
    if (status === 403 && host) {
      return trans.__(
        "Jupyter's proxy may not reach %1. Use 127.0.0.1 for a cluster on this machine, or ask the administrator to add the host to ServerProxy.host_allowlist.",
        host,
      );
    }
    if (status === 403) {
      return trans.__('The Jupyter server does not let you see this dashboard.');
    }
    return status >= 500
      ? trans.__('Nothing answers there. The cluster may have stopped.')
      : trans.__('What answers there is not a Dask dashboard.');
  }
}
