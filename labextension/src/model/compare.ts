/** The state behind a comparison of runs: the table, its filter, and the chosen runs' curves. */

import { Api, ApiError, messageOf } from '../api/client';
import { Comparison, Curve, RunMetrics } from '../api/types';
import { ViewedModel } from './polled';

export type Row = Comparison['rows'][number];

/** `row` is how the run stood when its curves were asked for. */
type Fetched = RunMetrics & { row: string };

/** As many as there are colours that can be told apart. */
export const MOST_CURVES = 10;
const CURVES_AT_FIRST = 5;

const COMPARISONS: Record<string, (a: number, b: number) => boolean> = {
  '<': (a, b) => a < b,
  '<=': (a, b) => a <= b,
  '>': (a, b) => a > b,
  '>=': (a, b) => a >= b,
  '=': (a, b) => a === b,
  '!=': (a, b) => a !== b,
};

export const idOf = (row: Row): string => String(row.id);

/** A run's names are the user's, so one may be `constructor`. */
export function own<T>(record: Record<string, T>, name: string): T | undefined {
  return Object.hasOwn(record, name) ? record[name] : undefined;
}

export function cellText(value: Row[string] | undefined): string {
  const isLong = typeof value === 'number' && !Number.isInteger(value);
  return String(isLong ? Number(value.toPrecision(6)) : (value ?? ''));
}

function passes(row: Row, term: string): boolean {
  const [, name, sign = '', wanted = ''] = /^([^<>=!]+)(<=|>=|!=|<|>|=)(.+)$/.exec(term) ?? [];
  if (name === undefined) {
    const word = term.toLowerCase();
    return Object.values(row).some(value => cellText(value).toLowerCase().includes(word));
  }
  const value = name === 'id' ? Number(row.id) : own(row, name);
  if (typeof value === 'number' && !Number.isNaN(Number(wanted))) {
    return COMPARISONS[sign]?.(value, Number(wanted)) ?? false;
  }
  const isSame = value !== undefined && String(value) === wanted;
  return sign === '=' ? isSame : sign === '!=' && !isSame;
}

/** Each word must stand in the row, or be a true comparison such as `loss<0.5` or `opt=adam`. */
export function filtered(rows: Row[], filter: string): Row[] {
  const terms = filter.replace(/\s*(<=|>=|!=|<|>|=)\s*/g, '$1').match(/\S+/g) ?? [];
  return rows.filter(row => terms.every(term => passes(row, term)));
}

/** Follows all runs of a cluster. The server sorts them, so that every view ranks them alike. */
export class CompareModel extends ViewedModel {
  table: Comparison | null = null;
  /** Those of `table` that pass the filter. */
  rows: Row[] = [];
  error: string | null = null;
  sort = 'id';
  reverse = false;
  filter = '';

  private picked: string[] | null = null;
  private pickedMetric: string | null = null;
  /** By run. */
  private series = new Map<string, Fetched>();
  private requests = 0;

  constructor(
    private readonly api: Api,
    readonly cluster: string,
  ) {
    super(`compare:${cluster}`, 2000);
  }

  /** The runs whose curves are drawn. Until the user chooses, they are the table's first. */
  get chosen(): string[] {
    return this.picked ?? this.rows.slice(0, CURVES_AT_FIRST).map(idOf);
  }

  get metrics(): string[] {
    return (this.table?.columns ?? []).filter(({ kind }) => kind === 'metric').map(c => c.key);
  }

  /** The one that is drawn: the user's choice, or the one sorted by, or a loss. */
  get metric(): string | undefined {
    const { metrics } = this;
    const sorted = this.table?.columns.find(c => c.name === this.sort && c.kind === 'metric');
    const liked = [this.pickedMetric, sorted?.key, metrics.find(name => /loss/i.test(name))];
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

  /** A second time, it turns the order round. */
  sortBy(column: string): Promise<void> {
    this.reverse = column === this.sort && !this.reverse;
    this.sort = column;
    return this.refresh();
  }

  setFilter(filter: string): void {
    this.filter = filter;
    this.rows = filtered(this.table?.rows ?? [], filter);
    this.changedSignal.emit(); // The next poll brings any curves that this calls for.
  }

  setMetric(metric: string): void {
    this.pickedMetric = metric;
    this.changedSignal.emit();
  }

  toggle(run: string): Promise<void> {
    const { chosen } = this;
    this.picked = chosen.includes(run) ? chosen.filter(id => id !== run) : [...chosen, run];
    this.picked = this.picked.slice(-MOST_CURVES);
    this.changedSignal.emit();
    return this.refresh();
  }

  async refresh(): Promise<void> {
    const request = ++this.requests;
    try {
      const table = await this.api.compare(this.cluster, this.sort, this.reverse);
      if (request !== this.requests) {
        return; // It may be in an order that the user has left.
      }
      this.take(table);
      await this.fetchCurves(table);
    } catch (error) {
      if (error instanceof ApiError && error.status === 400 && this.sort !== 'id') {
        return this.sortBy('id'); // The column went with its last run.
      }
      this.error = messageOf(error);
    }
    this.changedSignal.emit();
  }

  private take(table: Comparison): void {
    const ids = new Set(table.rows.map(idOf));
    this.picked &&= this.picked.filter(id => ids.has(id));
    this.table = table;
    this.error = null;
    this.setFilter(this.filter);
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
