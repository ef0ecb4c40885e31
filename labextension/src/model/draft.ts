/** A spec while it is being typed. */

import { TranslationBundle } from '@jupyterlab/translation';
import { JSONExt, PartialJSONValue } from '@lumino/coreutils';

import { FIELDS, isSwitch, SLURM_FIELDS, SwitchField } from '../api/fields';
import { Field, Problem, Scaling, Spec, SpecInput } from '../api/types';
import { MAIN } from './pools';

/** The fields that one text holds. A list or a map has a line for each entry. */
export type TextField = Exclude<Field, 'scaling' | 'pools' | SwitchField>;

/** Holds the counts of both modes, so that switching back and forth loses none. */
export interface ScalingDraft {
  mode: Scaling['mode'];
  jobs: string;
  minimum: string;
  maximum: string;
}

export type Edits = Partial<Record<TextField, string> & Record<SwitchField, boolean>> & {
  scaling?: ScalingDraft;
  pools?: PoolDraft[];
};

/** One of the pools beside the main one. */
export interface PoolDraft extends Draft {
  /** Tells it from the others while its name is being typed. */
  key: number;
  name: string;
  isTypingGpus?: boolean;
}

/** Edits lie over the spec they began from, so a field that nobody touched stays as it was. */
export interface Draft {
  base: Partial<Spec>;
  edits: Edits;
}

export function without<T extends object>(value: T, keys: readonly string[]): Partial<T> {
  const kept = Object.entries(value).filter(([key]) => !keys.includes(key));
  return Object.fromEntries(kept) as Partial<T>;
}

export function toText(value: Spec[TextField] | null): string {
  if (value === undefined || value === null) {
    return '';
  }
  if (typeof value !== 'object') {
    return String(value);
  }
  const lines = Array.isArray(value)
    ? value
    : Object.entries(value).map(([name, entry]) => `${name}=${entry}`);
  return lines.join('\n');
}

export function toScalingDraft(scaling: Scaling): ScalingDraft {
  const { mode } = scaling;
  const [minimum, jobs] = mode === 'fixed' ? [0, scaling.jobs] : [scaling.minimum, scaling.maximum];
  return { mode, jobs: `${jobs}`, minimum: `${minimum}`, maximum: `${Math.max(jobs, 1)}` };
}

export function fromScalingDraft(draft: ScalingDraft): Record<string, string | number> {
  const { mode, jobs, minimum, maximum } = draft;
  return mode === 'fixed'
    ? { mode, jobs: toCount(jobs) }
    : { mode, minimum: toCount(minimum), maximum: toCount(maximum) };
}

/** Other text goes to the server as it is, which says what is wrong with it. */
function toCount(text: string): number | string {
  return /^\s*\d{1,9}\s*$/.test(text) ? Number(text) : text.trim();
}

const toLines = (text: string): string[] => text.split(/\r?\n/).filter(line => line.trim());

/** The name and the value of `NAME=value`. Only the name is trimmed. */
function toEntry(line: string): [string, string] {
  const [name = '', ...value] = line.split('=');
  return [name.trim(), value.join('=')];
}

function fromText(field: Field, text: string): unknown {
  switch (FIELDS[field].shape) {
    case 'count':
      return toCount(text);
    case 'lines':
      // A script keeps its blank lines, so that a failure names the line as it was typed.
      return field === 'prologue' ? text.replace(/\n\s*$/, '').split(/\r?\n/) : toLines(text);
    case 'pairs':
      return Object.fromEntries(toLines(text).map(toEntry));
    default:
      return text.trim();
  }
}

export function toSpec({ base, edits }: Draft): SpecInput {
  const { scaling, pools, ...values } = edits;
  const spec: SpecInput = { ...base };
  for (const [field, value] of Object.entries(values) as [Field, string | boolean | undefined][]) {
    if (isSwitch(field)) {
      spec[field] = value ?? base[field];
    } else if (typeof value === 'string' && value.trim()) {
      spec[field] = fromText(field, value);
    } else {
      delete spec[field];
    }
  }
  if (scaling) {
    spec.scaling = fromScalingDraft(scaling);
  }
  if (pools) {
    spec.pools = Object.fromEntries(pools.map(pool => [pool.name.trim(), toSpec(pool)]));
  }
  // What was chosen for Slurm stays in the draft, for a user who switches back.
  return edits.kind === 'local' ? withoutSlurm(spec) : spec;
}

function withoutSlurm(spec: SpecInput): SpecInput {
  const pools = Object.entries((spec.pools ?? {}) as Record<string, SpecInput>);
  const local = pools.map(([name, pool]) => [name, withoutSlurm(pool)] as const);
  return {
    ...without(spec, SLURM_FIELDS),
    ...(pools.length && { pools: Object.fromEntries(local) }),
  };
}

/** The mistakes that the server cannot see, because a map has no room for them. */
export function draftProblems({ edits }: Draft, trans: TranslationBundle): Problem[] {
  const problems: Problem[] = [];
  for (const field of ['env', 'resources'] as const) {
    const names = new Set<string>();
    for (const line of toLines(edits[field] ?? '')) {
      const [name] = toEntry(line);
      if (!line.includes('=')) {
        problems.push({ field, message: trans.__('Write "%1" as NAME=value.', line.trim()) });
      } else if (names.has(name)) {
        problems.push({ field, message: trans.__('%1 is given twice. Keep one.', name) });
      }
      names.add(name);
    }
  }
  const taken = new Set([MAIN]);
  for (const pool of edits.pools ?? []) {
    const name = pool.name.trim();
    if (taken.has(name.toLowerCase())) {
      const message = trans.__('There is a pool %1 already. Choose another name.', name);
      problems.push({ field: `pools.${name}`, message });
    }
    taken.add(name.toLowerCase());
    for (const { field, message } of draftProblems(pool, trans)) {
      problems.push({ field: `pools.${name}.${field}`, message });
    }
  }
  return problems;
}

/** The body of a PATCH that turns one spec into the other. */
export function changesBetween(before: SpecInput, after: SpecInput): SpecInput {
  const changes: SpecInput = {};
  for (const field of Object.keys({ ...before, ...after }) as Field[]) {
    const [was, is] = [before[field] ?? null, after[field] ?? null];
    if (!JSONExt.deepEqual(was as PartialJSONValue, is as PartialJSONValue)) {
      changes[field] = is;
    }
  }
  return changes;
}

/** `wanted` where it is free, and else the next of `wanted-2`, `wanted-3` and so on. */
export function freeName(wanted: string, taken: readonly string[]): string {
  const stem = wanted.replace(/-\d+$/, '').slice(0, 59);
  let name = wanted;
  for (let number = 2; taken.includes(name); number++) {
    name = `${stem}-${number}`;
  }
  return name;
}
