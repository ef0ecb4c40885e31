/** HTTP calls to the server extension's REST API. */

import { URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';
import { TranslationBundle } from '@jupyterlab/translation';

import {
  ChangedRuns,
  Check,
  Cluster,
  Imported,
  Log,
  Problem,
  Profile,
  Site,
  SpecInput,
} from './types';
import { Comparison, ErrorBody, Run, RunCounts, RunMetrics, RunPage } from './types';
import { RunRequest, RunState } from './types';

/** The server refused a request, or gave no answer, in which case `status` is null. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number | null = null,
    readonly problems: Problem[] = [],
  ) {
    super(message);
  }
}

/** What to show for a failure: at least one problem, on its field where the server names one. */
export function problemsOf(error: unknown): Problem[] {
  return error instanceof ApiError && error.problems.length
    ? error.problems
    : [{ field: null, message: messageOf(error) }];
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** With neither, the scheduler's log. */
export interface LogSource {
  job?: string | null;
  run?: string | null;
  /** Of that run, if not 0. */
  rank?: string | null;
}

export type RunSelection = { ids: string[] } | { sweep: string };

export type KernelSignal = 'interrupt' | 'restart';

type Query = Record<string, string>;

/** Keeps a poll from counting as use, so that a hub still culls an idle server. */
const POLLED: Query = { no_track_activity: '1' };

/** The REST API, one method a route. It keeps no state, and rejects with an `ApiError`. */
export class Api {
  constructor(
    private readonly settings: ServerConnection.ISettings,
    private readonly trans: TranslationBundle,
  ) {}

  site(refresh: boolean): Promise<Site> {
    return this.request('GET', ['site'], { query: refresh ? { refresh: '1' } : {} });
  }

  /** `warm` says that a start is likely to follow, so that the server imports Dask for it now. */
  check(spec: SpecInput, askSlurm: boolean, warm = false): Promise<Check> {
    const query: Query = { ...(askSlurm ? {} : { ask_slurm: '0' }), ...(warm && { warm: '1' }) };
    return this.request('POST', ['check'], { body: spec, query });
  }

  clusters(): Promise<Cluster[]> {
    return this.request('GET', ['clusters'], { query: POLLED });
  }

  create(spec: SpecInput): Promise<Cluster> {
    return this.request('POST', ['clusters'], { body: spec });
  }

  change(name: string, changes: SpecInput): Promise<Cluster> {
    return this.request('PATCH', ['clusters', name], { body: changes });
  }

  start(name: string): Promise<Cluster> {
    return this.request('POST', ['clusters', name, 'start']);
  }

  stop(name: string): Promise<Cluster> {
    return this.request('POST', ['clusters', name, 'stop']);
  }

  delete(name: string): Promise<void> {
    return this.request('DELETE', ['clusters', name]);
  }

  /** That job, or with null every idle one. */
  release(name: string, job: string | null): Promise<Cluster> {
    return this.request('POST', ['clusters', name, ...(job ? ['jobs', job] : []), 'release']);
  }

  signalKernel(name: string, kernel: string, signal: KernelSignal): Promise<Cluster> {
    return this.request('POST', ['clusters', name, 'kernels', kernel, signal]);
  }

  cancelCells(name: string, queue: string): Promise<Cluster> {
    return this.request('POST', ['clusters', name, 'background', queue, 'cancel']);
  }

  async reload(name: string): Promise<void> {
    await this.request('POST', ['clusters', name, 'reload']);
  }

  runs(name: string, offset: number, limit: number, state: RunState | null): Promise<RunPage> {
    const query = { ...POLLED, offset: `${offset}`, limit: `${limit}`, ...(state && { state }) };
    return this.request('GET', ['clusters', name, 'runs'], { query });
  }

  run(name: string, id: string): Promise<Run> {
    return this.request('GET', ['clusters', name, 'runs', id]);
  }

  stage(name: string, runs: Partial<RunRequest> | Partial<RunRequest>[]): Promise<unknown> {
    return this.request('POST', ['clusters', name, 'runs'], { body: runs });
  }

  /** The request is as typed. Only the server judges it. */
  sweep(name: string, request: object): Promise<Run[]> {
    return this.request('POST', ['clusters', name, 'sweep'], { body: request });
  }

  /** How many runs `sweep` would stage. */
  async countSweep(name: string, request: object): Promise<number> {
    const path = ['clusters', name, 'sweep', 'count'];
    return (await this.request<{ runs: number }>('POST', path, { body: request })).runs;
  }

  async sweepCounts(name: string, sweep: string): Promise<RunCounts | undefined> {
    const query = { sweep, limit: '1' };
    const page = await this.request<RunPage>('GET', ['clusters', name, 'runs'], { query });
    return page.sweeps[sweep];
  }

  stopRuns(name: string, selection: RunSelection): Promise<ChangedRuns> {
    return this.request('POST', ['clusters', name, 'stop-runs'], { body: selection });
  }

  deleteRuns(name: string, selection: RunSelection): Promise<ChangedRuns> {
    return this.request('POST', ['clusters', name, 'delete-runs'], { body: selection });
  }

  runAgain(name: string, id: string): Promise<Run> {
    return this.request('POST', ['clusters', name, 'runs', id, 'again']);
  }

  compare(name: string, sort: string, reverse: boolean): Promise<Comparison> {
    const query = { ...POLLED, sort, reverse: reverse ? '1' : '0' };
    return this.request('GET', ['clusters', name, 'compare'], { query });
  }

  metrics(name: string, id: string): Promise<RunMetrics> {
    return this.request('GET', ['clusters', name, 'runs', id, 'metrics'], { query: POLLED });
  }

  stopRun(name: string, id: string): Promise<Run> {
    return this.request('POST', ['clusters', name, 'runs', id, 'stop']);
  }

  /** The end of a log, or what follows `offset`. */
  log(name: string, source: LogSource, offset: number | null): Promise<Log> {
    const query = {
      ...POLLED,
      ...(offset !== null && { offset: String(offset) }),
      ...(source.rank && { rank: source.rank }),
    };
    const path = source.run ? ['runs', source.run, 'log'] : ['logs', source.job ?? 'scheduler'];
    return this.request('GET', ['clusters', name, ...path], { query });
  }

  saveProfile(name: string, spec: SpecInput): Promise<Profile> {
    return this.request('PUT', ['profiles', name], { body: spec });
  }

  deleteProfile(name: string): Promise<void> {
    return this.request('DELETE', ['profiles', name]);
  }

  exportJobqueue(spec: SpecInput): Promise<{ code: string }> {
    return this.request('POST', ['jobqueue', 'export'], { body: spec });
  }

  importJobqueue(code: string): Promise<Imported> {
    return this.request('POST', ['jobqueue', 'import'], { body: { code } });
  }

  private async request<T>(
    method: string,
    path: string[],
    { body, query = {} }: { body?: object; query?: Query } = {},
  ): Promise<T> {
    const { settings, trans } = this;
    const url =
      URLExt.join(settings.baseUrl, 'dask-offload/api', ...path.map(encodeURIComponent)) +
      URLExt.objectToQueryString(query);
    let response: Response;
    try {
      const init = { method, body: body && JSON.stringify(body) };
      response = await ServerConnection.makeRequest(url, init, settings);
    } catch {
      throw new ApiError(trans.__('The Jupyter server does not answer.'));
    }
    if (response.status === 204) {
      return undefined as T;
    }
    // A proxy or a login page answers in HTML.
    const answer: unknown = await response.json().catch(() => null);
    if (response.ok && answer !== null) {
      return answer as T;
    }
    throw this.refusal(response.status, answer ?? {});
  }

  private refusal(status: number, answer: Partial<ErrorBody>): ApiError {
    const { trans } = this;
    // Jupyter's own words for an authorizer's refusal name no way out.
    if (answer.code === 'write_forbidden') {
      const message = trans.__(
        'This Jupyter server lets you see clusters but not change them. Its administrator can allow that.',
      );
      return new ApiError(message, status);
    }
    if (answer.message && answer.problems) {
      return new ApiError(answer.message, status, answer.problems);
    }
    const message =
      status === 404
        ? trans.__(
            'The Jupyter server has not loaded dask-offload. Restart Jupyter after installing it.',
          )
        : answer.message || trans.__('The Jupyter server gave an unexpected answer (%1).', status);
    return new ApiError(message, status);
  }
}
