/** How much of a job one cell can be given, with `--gpus` or `--ranks`. */

import { TranslationBundle } from '@jupyterlab/translation';

import { ResolvedPool } from '../api/types';

export interface Width {
  flag: '--gpus' | '--ranks';
  /** A number, or `all`. */
  value: string;
  label: string;
}

/** The powers of two below `most`, and what the cell has now. */
function valuesBelow(most: number, typed: unknown): string[] {
  const powers = Array.from({ length: Math.ceil(Math.log2(most)) }, (_, at) => 2 ** at).slice(1);
  const numbers = new Set([...powers, ...(/^\d+$/.test(String(typed)) ? [Number(typed)] : [])]);
  return [...[...numbers].sort((a, b) => a - b).map(String), ...(most > 1 ? ['all'] : [])];
}

/** A job of one node and no more than one GPU offers none. */
export function widthsOf(
  { cores, gpus, nodes }: ResolvedPool,
  typed: Partial<Record<string, unknown>>,
  trans: TranslationBundle,
): Width[] {
  const ranks = gpus > 1 || nodes > 1 ? nodes * (gpus || cores) : 1;
  return [
    ...valuesBelow(Math.max(1, gpus), typed['--gpus']).map(value => ({
      flag: '--gpus' as const,
      value,
      label:
        value === 'all'
          ? trans.__('One Process with All %1 GPUs', gpus)
          : trans._n('One Process with %1 GPU', 'One Process with %1 GPUs', Number(value)),
    })),
    ...valuesBelow(ranks, typed['--ranks']).map(value => ({
      flag: '--ranks' as const,
      value,
      label:
        value === 'all'
          ? trans.__('All %1 Ranks', ranks)
          : trans._n('%1 Rank', '%1 Ranks', Number(value)),
    })),
  ];
}
