/** Reads and changes the flags among the words of a `%%offload` line, as `magic.py` takes them. */

/** True for a flag that has no value. */
export type Flags = Partial<Record<string, string | true>>;

const WITH_A_VALUE = ['-i', '-o', '--pool', '--gpus', '--ranks'];
const LONG = ['--pool', '--gpus', '--ranks', '--again', '--background', '--setup'];

/** A flag with its value, or with null the cluster's name. `words` are as they were typed. */
interface Part {
  flag: string | null;
  value: string | true;
  words: string[];
}

export const wordsOf = (text: string): string[] => text.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];

const unquoted = (word: string): string => word.replace(/^["']|["']$/g, '');

function partsOf(given: string[]): Part[] {
  // One letter may be followed by the next, as in `-bo x`.
  const rest = given.flatMap(word => (/^-b[io]/.test(word) ? ['-b', `-${word.slice(2)}`] : word));
  const parts: Part[] = [];
  for (let word; (word = rest.shift()) !== undefined;) {
    const [, typed = '', joined] = /^(--[^=]+|-.)(?:=?(.+))?/.exec(word) ?? [];
    // The beginning of a long one will do.
    const flag = typed === '-b' ? '--background' : (LONG.find(f => f.startsWith(typed)) ?? typed);
    const next = typed && !joined && WITH_A_VALUE.includes(flag) ? rest.splice(0, 1) : [];
    const value = typed ? (joined ?? next[0]) : word;
    parts.push({
      flag: typed ? flag : null,
      value: value === undefined || unquoted(value),
      words: [word, ...next],
    });
  }
  return parts;
}

/** Empty where the words name none. */
export const nameIn = (words: string[]): string =>
  String(partsOf(words).find(({ flag }) => flag === null)?.value ?? '');

export function withoutName(words: string[]): string[] {
  const parts = partsOf(words);
  const name = parts.find(({ flag }) => flag === null);
  return parts.flatMap(part => (part === name ? [] : part.words));
}

/** By their long names. */
export const flagsIn = (words: string[]): Flags =>
  Object.fromEntries(partsOf(words).flatMap(({ flag, value }) => (flag ? [[flag, value]] : [])));

/** A flag that is undefined in `changes` goes. Those that it does not name stay as they are. */
export function withFlags(words: string[], changes: Flags): string[] {
  const kept = partsOf(words).flatMap(part =>
    part.flag && part.flag in changes ? [] : part.words,
  );
  const added = Object.entries(changes).flatMap(([flag, value]) =>
    value === undefined ? [] : value === true ? [flag] : [flag, value],
  );
  return [...kept, ...added];
}
