/** What the server declares about each field of a spec. */

import { SPEC_FIELDS } from './generated/fields';
import { Field } from './types';

export interface FieldInfo {
  help: string;
  /** `lines` is a list, `pairs` a map, `switch` a boolean and `count` a whole number. */
  shape: 'text' | 'count' | 'lines' | 'pairs' | 'switch' | 'object';
  slurmOnly: boolean;
  live: boolean;
  /** Each pool has it for itself. */
  perPool: boolean;
}

export const FIELDS: Record<Field, FieldInfo> = SPEC_FIELDS;

export function fieldsWhere(test: (info: FieldInfo) => boolean): readonly Field[] {
  return (Object.keys(FIELDS) as Field[]).filter(field => test(FIELDS[field]));
}

/** The fields that mean nothing on this machine. */
export const SLURM_FIELDS = fieldsWhere(({ slurmOnly }) => slurmOnly);

/** The fields that may change while a cluster runs. */
export const LIVE_FIELDS = fieldsWhere(({ live }) => live);

/** The fields that a pool has. It shares the others with its cluster. */
export const POOL_FIELDS = fieldsWhere(({ perPool }) => perPool);

/** The fields that are either on or off. */
export type SwitchField = {
  [F in Field]: (typeof SPEC_FIELDS)[F]['shape'] extends 'switch' ? F : never;
}[Field];

export const isSwitch = (field: Field): field is SwitchField => FIELDS[field].shape === 'switch';
