/** The state behind a comparison of runs: the table, its filter, and the chosen runs' curves. */

import { Api, ApiError, messageOf } from '../api/client';
import { Comparison, Curve, RunMetrics } from '../api/types';
import { ViewedModel } from './polled';
import { filtered, idOf, own, Row } from './run-filter';

/** `row` is how the run stood when its curves were asked for. */
type Fetched = RunMetrics & { row: string };

/** As many as there are colours that can be told apart. */
export const MOST_CURVES = 10;
const CURVES_AT_FIRST = 5;

/** The `scope` that is no sweep's id. */
export const TICKED = 'ticked';

/** All that the user has set, which a reload keeps. */
export type Arrangement = {
  sort: string;
  reverse: boolean;
  filter: string;
  /** A sweep, `TICKED`, or empty for all runs. */
  scope: string;
  ticked: string[] | null;
  metric: string | null;
  isLogarithmic: boolean;
};

const AT_FIRST: Arrangement = {
  sort: 'id',
  reverse: false,
  filter: '',
  scope: '',
  ticked: null,
  metric: null,
  isLogarithmic: false,
};

/** Follows all runs of a cluster. The server sorts them, so that every view ranks them alike. */
export class CompareModel extends ViewedModel {
  table: Comparison | null = null;
  /** Those of `table` that are in the scope and pass the filter. */
  rows: Row[] = [];
  /** Those in which some of `rows` has a value. */
  columns: Comparison['columns'] = [];
  error: string | null = null;
  /** Replaced at each change. */
  arrangement: Readonly<Arrangement>;

  /** By run. */
  private series = new Map<string, Fetched>();
  private requests = 0;

  constructor(
    private readonly api: Api,
    readonly cluster: string,
    arrangement: Partial<Arrangement> = {},
  ) {
    super(`compare:${cluster}`, 2000);
    this.arrangement = { ...AT_FIRST, ...arrangement };
  }

  /** Until the user chooses, they are the table's first. */
  get ticked(): string[] {
    return this.arrangement.ticked ?? this.rows.slice(0, CURVES_AT_FIRST).map(idOf);
  }

  /** The runs whose curves are drawn: those that were ticked last, of the ones in the table. */
  get chosen(): string[] {
    const shown = new Set(this.rows.map(idOf));
    return this.ticked.filter(id => shown.has(id)).slice(-MOST_CURVES);
  }

  get metrics(): string[] {
    return this.columns.filter(({ kind }) => kind === 'metric').map(c => c.key);
  }

  /** The one that is drawn: the user's choice, or the one sorted by, or a loss. */
  get metric(): string | undefined {
    const { metrics } = this;
    const { metric, sort } = this.arrangement;
    const sorted = this.columns.find(c => c.name === sort && c.kind === 'metric');
    const liked = [metric, sorted?.key, metrics.find(name => /loss/i.test(name))];
    return liked.find((name): name is string => metrics.includes(name ?? '')) ?? metrics[0];
  }

  /** The chosen runs' curves of that metric. `place` is the run's among the chosen. */
  get curves(): (Curve & { run: string; place: number })[] {
    const { metric = '' } = this;
    return this.chosen.flatMap((run, place) => {
      const curve = own(this.series.get(run)?.series ?? {}, metric);
      return curve ? [{ ...curve, run, place }] : [];
    });
  }

  /** The next poll brings any curves that this calls for. */
  arrange(changes: Partial<Arrangement>): void {
    const { ticked } = this;
    const sweep = own(this.table?.sweeps ?? {}, changes.scope ?? '');
    const pinned = changes.scope === TICKED && { ticked };
    // A sweep of which nothing is ticked would have no curve.
    const anew = sweep?.every(id => !ticked.includes(id)) && { ticked: null };
    this.arrangement = { ...this.arrangement, ...pinned, ...anew, ...changes };
    this.narrow();
  }

  /** A second time, it turns the order round. */
  sortBy(column: string): Promise<void> {
    const { sort, reverse } = this.arrangement;
    this.arrange({ sort: column, reverse: column === sort && !reverse });
    return this.refresh();
  }

  toggle(run: string): Promise<void> {
    const { ticked } = this;
    this.arrange({
      ticked: ticked.includes(run) ? ticked.filter(id => id !== run) : [...ticked, run],
    });
    return this.refresh();
  }

  async refresh(): Promise<void> {
    const request = ++this.requests;
    const { sort, reverse } = this.arrangement;
    try {
      const table = await this.api.compare(this.cluster, sort, reverse);
      if (request !== this.requests) {
        return; // It may be in an order that the user has left.
      }
      this.take(table);
      await this.fetchCurves(table);
    } catch (error) {
      if (error instanceof ApiError && error.status === 400 && sort !== 'id') {
        return this.sortBy('id'); // The column went with its last run.
      }
      this.error = messageOf(error);
    }
    this.changedSignal.emit();
  }

  private take(table: Comparison): void {
    this.table = table;
    this.error = null;
    const ids = new Set(table.rows.map(idOf));
    const { ticked } = this.arrangement;
    if (ticked?.some(id => !ids.has(id))) {
      const left = ticked.filter(id => ids.has(id));
      this.arrangement = { ...this.arrangement, ticked: left.length ? left : null };
    }
    const { scope } = this.arrangement;
    if (scope && !(scope === TICKED ? this.arrangement.ticked : own(table.sweeps, scope))) {
      this.arrangement = { ...this.arrangement, scope: '' }; // Its runs have been deleted.
    }
    this.narrow();
  }

  private narrow(): void {
    const { filter, scope, ticked } = this.arrangement;
    const { rows = [], columns = [], sweeps = {} } = this.table ?? {};
    const inScope = new Set(scope === TICKED ? ticked : own(sweeps, scope));
    this.rows = filtered(scope ? rows.filter(row => inScope.has(idOf(row))) : rows, filter);
    const filled = new Set(this.rows.flatMap(row => Object.keys(row)));
    this.columns = columns.filter(({ kind, name }) => kind === 'run' || filled.has(name));
    this.changedSignal.emit();
  }

  private async fetchCurves({ rows }: Comparison): Promise<void> {
    const { chosen } = this;
    const fetch = async (run: Row): Promise<[string, Fetched]> => {
      const [id, row] = [idOf(run), JSON.stringify(run)];
      const known = this.series.get(id);
      const isCurrent = known?.row === row && !known.unread && run.state !== 'running';
      return [id, isCurrent ? known : { ...(await this.api.metrics(this.cluster, id)), row }];
    };
    const wanted = rows.filter(row => chosen.includes(idOf(row)));
    this.series = new Map(await Promise.all(wanted.map(fetch)));
  }
}
