/** Notebooks' cells in the background: how they are grouped and described, and which are news. */

import { TranslationBundle } from '@jupyterlab/translation';

import { BackgroundCell, Cluster } from '../api/types';
import { formatDuration } from './format';

const TOLD = 'dask-offload:told-of-cells';
const MOST_REMEMBERED = 500;

export type Queue = [BackgroundCell, ...BackgroundCell[]];

export const isUnderWay = ({ state }: BackgroundCell): boolean =>
  state === 'waiting' || state === 'running';

/** Those that are under way, for each notebook and pool. The one that goes first comes first. */
export function queuesOf({ background }: Cluster): Queue[] {
  const queues = new Map<string, Queue>();
  for (const cell of background.filter(isUnderWay)) {
    const ahead = queues.get(cell.queue);
    queues.set(cell.queue, ahead ? [...ahead, cell] : [cell]);
  }
  return [...queues.values()];
}

export function describeProgress(cell: BackgroundCell, trans: TranslationBundle): string {
  const time = formatDuration(cell.seconds, trans);
  if (cell.state === 'running') {
    return trans.__('Has run for %1', time);
  }
  return cell.behind === null
    ? trans.__('Has waited %1 for its job', time)
    : trans.__('Has waited %1 for cell [%2]', time, cell.behind);
}

/** The error comes last, since JupyterLab cuts a long text short. */
export function describeEnd(
  { error, is_alone: isAlone, number, seconds, state }: BackgroundCell,
  notebook: string,
  trans: TranslationBundle,
): string {
  const facts = [number, notebook, formatDuration(seconds, trans)];
  const lead =
    state === 'failed'
      ? trans.__('Cell [%1] of %2 failed after %3.', ...facts)
      : state === 'completed'
        ? trans.__('Cell [%1] of %2 completed after %3.', ...facts)
        : trans.__('Cell [%1] of %2 ended after %3.', ...facts);
  const advice = isAlone && trans.__('Run %1 to get what is kept.', '%offload attach');
  return [lead, advice, error].filter(Boolean).join(' ');
}

/**
 * Finds each end once. The browser remembers them, so that a reload repeats none. A page that has
 * seen a cell under way tells of it even where another page already has.
 */
export class Ends {
  private readonly followed = new Set<string>();
  private readonly told = new Set<string>();

  /** `storage` may throw, as where the user has forbidden it. */
  constructor(private readonly storage: () => Pick<Storage, 'getItem' | 'setItem'>) {}

  /** Whoever has cancelled a cell knows of that. */
  newsIn(clusters: readonly Cluster[]): BackgroundCell[] {
    const cells = clusters.flatMap(({ background }) => background);
    for (const { id } of cells.filter(isUnderWay)) {
      this.followed.add(id);
      this.told.delete(id);
    }
    const ended = cells.filter(
      cell => !isUnderWay(cell) && cell.state !== 'cancelled' && !this.told.has(cell.id),
    );
    ended.forEach(({ id }) => this.told.add(id));
    const before = ended.length ? this.remember(ended.map(({ id }) => id)) : [];
    return ended.filter(({ id }) => this.followed.delete(id) || !before.includes(id));
  }

  /** Returns those that were remembered before. */
  private remember(ids: string[]): string[] {
    try {
      const before = this.storage().getItem(TOLD)?.split(' ') ?? [];
      const all = [...new Set([...before, ...ids])];
      this.storage().setItem(TOLD, all.slice(-MOST_REMEMBERED).join(' '));
      return before;
    } catch {
      return [];
    }
  }
}
