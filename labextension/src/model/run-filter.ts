/** The rows of a comparison, and the filter that is typed over them. */

import { Comparison } from '../api/types';

export type Row = Comparison['rows'][number];

const COMPARISONS: Record<string, (a: number, b: number) => boolean> = {
  '<': (a, b) => a < b,
  '<=': (a, b) => a <= b,
  '>': (a, b) => a > b,
  '>=': (a, b) => a >= b,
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

const isAlike = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

/** By its exact name, or else by one in other letter case. */
function valueOf(row: Row, name: string): Row[string] | undefined {
  const key = Object.hasOwn(row, name) ? name : Object.keys(row).find(k => isAlike(k, name));
  return key === 'id' ? Number(row.id) : key && row[key];
}

function passes(row: Row, term: string): boolean {
  const [, name, sign = '', typed = ''] = /^([^<>=!]+)(<=|>=|!=|==|<|>|=)(.*)$/.exec(term) ?? [];
  const wanted = (name === undefined ? term : typed).replace(/^(["'])(.*)\1$/, '$2');
  if (name === undefined) {
    const word = wanted.toLowerCase();
    return Object.values(row).some(value => cellText(value).toLowerCase().includes(word));
  }
  if (!typed) {
    return true; // It is still being typed.
  }
  const value = valueOf(row, name);
  const number = wanted.trim() ? Number(wanted) : NaN;
  const compare = COMPARISONS[sign];
  if (compare) {
    return typeof value === 'number' && compare(value, number);
  }
  // A number is also what its cell shows.
  const isSame =
    typeof value === 'number'
      ? value === number || Number(cellText(value)) === number
      : value !== undefined && isAlike(cellText(value), wanted);
  return isSame !== (sign === '!=');
}

/** Each word must stand in the row, or be a true comparison such as `loss<0.5` or `opt=adam`. */
export function filtered(rows: Row[], filter: string): Row[] {
  const terms = filter
    .replace(/\s*(<=|>=|!=|==|<|>|=)\s*/g, '$1')
    .match(/(?:"[^"]*"|'[^']*'|\S)+/g);
  return rows.filter(row => (terms ?? []).every(term => passes(row, term)));
}
