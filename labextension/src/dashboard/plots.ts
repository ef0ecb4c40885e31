/** The plots that a scheduler offers. */

export interface Plot {
  /** As `plotId` gives it. */
  id: string;
  /** From the dashboard's root. */
  path: string;
}

/** `task-stream`, from that, `Task Stream` or `/individual-task-stream`. */
export function plotId(text: string): string {
  const words = text.toLowerCase().match(/[a-z0-9]+/g) ?? [];
  return words.join('-').replace(/^individual-/, '');
}

const SPELLINGS = new Map([
  ['cpu', 'CPU'],
  ['gpu', 'GPU'],
  ['rmm', 'RMM'],
  ['nprocessing', 'Tasks Processing'],
]);

export function plotLabel(id: string): string {
  const spell = (word: string): string =>
    SPELLINGS.get(word) ?? word.charAt(0).toUpperCase() + word.slice(1);
  return id.split('-').map(spell).join(' ');
}

/** Read `individual-plots.json`. It may be any program's answer, so paths stay below the root. */
export function parsePlots(answer: object): Plot[] {
  return Object.entries(answer)
    .flatMap(([label, path]: [string, unknown]) =>
      typeof path === 'string' && /^(\/[\w-]+)+(\.html)?$/.test(path)
        ? { id: plotId(label), path: path.slice(1) }
        : [],
    )
    .sort((a, b) => plotLabel(a.id).localeCompare(plotLabel(b.id)));
}

/** Those whose label holds every word of the query. */
export function searchPlots(plots: Plot[], query: string): Plot[] {
  const words = query.toLowerCase().split(/\s+/);
  return plots.filter(({ id }) => words.every(word => plotLabel(id).toLowerCase().includes(word)));
}
