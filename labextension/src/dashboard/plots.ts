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

const USUAL = `aggregate-time-per-action bandwidth-types bandwidth-workers cluster-memory
  compute-time-per-key contention cpu exceptions fine-performance-metrics gpu-memory
  gpu-utilization graph group-progress groups memory-by-key nprocessing occupancy profile
  profile-server progress rmm-memory scheduler-system task-stream workers workers-cpu-timeseries
  workers-disk workers-disk-timeseries workers-memory workers-memory-timeseries workers-network
  workers-network-timeseries workers-transfer-bytes`;

/** What Dask offers, for a dashboard on another site that keeps its own list from this page. */
export const USUAL_PLOTS = parsePlots({
  ...Object.fromEntries(USUAL.split(/\s+/).map(id => [id, `/individual-${id}`])),
  'cluster-map': '/statics/individual-cluster-map.html',
});

/** Those whose label holds every word of the query. */
export function searchPlots(plots: Plot[], query: string): Plot[] {
  const words = query.toLowerCase().split(/\s+/);
  return plots.filter(({ id }) => words.every(word => plotLabel(id).toLowerCase().includes(word)));
}
