/** Reads from the text of a notebook's cells where each runs, and works out the edit that moves one. */

import { Flags, flagsIn, nameIn, withFlags, withoutName, wordsOf } from './flags';

export const LOAD_EXTENSION = '%load_ext dask_offload';

/** A cluster's name. It is empty where the kernel chooses: the last one used, or the only one. */
export type Away = string;

/** What can be told of one code cell. */
export interface CellPlace {
  /** Null where it runs in the notebook. */
  away: Away | null;
  /** Where an `%offload on` above it sends the cells that do not say otherwise. */
  byDefault: Away | null;
  /** The words after that `%offload on`, which may name a pool too. */
  defaultWords: string[];
  /** Whether it stays in the notebook even then, for something that it uses. */
  isRooted: boolean;
  /** Whether a cell above it loads the magics. */
  isLoaded: boolean;
}

/** Replaces the characters from `start` to `end`. */
export interface Edit {
  start: number;
  end: number;
  text: string;
}

const LOADS = /^[ \t]*%(?:re)?load_ext[ \t]+dask_offload[ \t]*$/m;
const SWITCHES = /^[ \t]*%offload[ \t]+(on|off)\b([^#\n]*)/gm;
/** As in `client/cells/routing.py`, which has the last word. */
const ROOTING_MAGIC =
  /^[ \t]*(?:%(?:offload|pip|conda|mamba|micromamba|uv|(?:re|un)?load_ext|config|store|reset|xdel|hist(?:ory)?|load|recall|save)|!(?:\S+ -m |uv )?(?:pip3?|conda|mamba|micromamba))\b/m;
const STEERS_CLUSTER =
  /\bdask_offload(?:\.| import )(?!time_left|Requeue)|\b(?:Client|(?:Local|SLURM|PBS|LSF|SGE)Cluster)\(/;
const MAKES_CLIENT = /^[ \t]*(\w+)[ \t]*=[ \t]*(?:(?:dask_offload\.)?connect|(?:\w+\.)*Client)\(/gm;
/** Under these, the rest of a cell is not IPython's to run. */
const NOT_PYTHON = /^\s*%%(?!(?:offload|here|time|timeit|capture|prun)\b)/;

/** Our line among the cell magics that begin a cell, with its line break. */
function findLine(source: string): (Edit & { magic: string; words: string[] }) | null {
  const lines = /(?:[ \t]*\n)*[ \t]*(%%(\w+)(.*)\n?)/y;
  for (let match; (match = lines.exec(source));) {
    const [, text = '', magic = '', rest = ''] = match;
    if (magic === 'offload' || magic === 'here') {
      const words = wordsOf(rest);
      return { start: lines.lastIndex - text.length, end: lines.lastIndex, text, magic, words };
    }
    if (NOT_PYTHON.test(text)) {
      break;
    }
  }
  return null;
}

/** `sources` are those of the code cells, from the top. Other cells are null, in and out. */
export function readPlaces(sources: (string | null)[]): (CellPlace | null)[] {
  const clients = new Set<string>();
  let byDefault: Away | null = null;
  let defaultWords: string[] = [];
  let isLoaded = false;
  return sources.map(source => {
    if (source === null) {
      return null;
    }
    const line = findLine(source);
    const code = NOT_PYTHON.test(source) ? '' : source.replace(/(^|[ \t])#.*/gm, '');
    for (const [, name = ''] of code.matchAll(MAKES_CLIENT)) {
      clients.add(name);
    }
    const usesClient =
      STEERS_CLUSTER.test(code) ||
      (clients.size > 0 && code.match(/\w+/g)?.some(word => clients.has(word)));
    const isRooted = ROOTING_MAGIC.test(code);
    let away = isRooted || usesClient || line ? null : byDefault;
    if (line?.magic === 'offload') {
      away = nameIn(line.words);
    }
    const place = {
      away,
      byDefault: usesClient ? null : byDefault,
      defaultWords,
      isRooted,
      isLoaded,
    };
    isLoaded ||= LOADS.test(code);
    for (const [, word, rest = ''] of code.matchAll(SWITCHES)) {
      defaultWords = word === 'on' ? wordsOf(rest) : [];
      byDefault = word === 'on' ? nameIn(defaultWords) : null;
    }
    return place;
  });
}

/** What its `%%offload` line has besides the cluster's name. */
export function optionsOf(source: string): string {
  return withoutName(findLine(source)?.words ?? []).join(' ');
}

/** Of an offloaded cell. Given its place, also those of the `%offload on` that sends it. */
export function flagsOf(source: string, place?: CellPlace): Flags {
  return flagsIn(findLine(source)?.words ?? place?.defaultWords ?? []);
}

/** The edit of an offloaded cell's line. One that `%offload on` sends gets a line of its own. */
export function changeFlags(source: string, place: CellPlace, changes: Flags): Edit {
  const { start, end, words } = findLine(source) ?? { start: 0, end: 0, words: place.defaultWords };
  return { start, end, text: `${['%%offload', ...withFlags(words, changes)].join(' ')}\n` };
}

/**
 * The edit that sends a cell to a cluster, or with null home. It keeps every other magic. A cell
 * with no `%%offload` line gets the options that it had `before`.
 */
export function moveTo(source: string, place: CellPlace, away: Away | null, before = ''): Edit {
  const line = findLine(source);
  const { start, end } = line ?? { start: 0, end: 0 };
  const byDefault = place.isRooted ? null : place.byDefault;
  const options = line?.magic === 'offload' ? optionsOf(source) : before;
  if (away === byDefault && (away === null || !options)) {
    return { start, end, text: '' };
  }
  if (away === null) {
    // It counts only as the first line.
    return { start: 0, end, text: `%%here\n${source.slice(0, start)}` };
  }
  return { start, end, text: `${['%%offload', away, options].filter(Boolean).join(' ')}\n` };
}
