/** The batch systems: what each is called, and which of them this server has. */

import { BATCH_SYSTEMS } from '../api/generated/fields';
import { BatchSite, Field, Kind, Site } from '../api/types';

export type BatchKind = Exclude<Kind, 'local'>;

interface System {
  name: string;
  /** Its word for a partition. */
  queue: 'partition' | 'queue';
  /** dask-jobqueue's. */
  clusterClass: string;
  lacks: readonly Field[];
}

const SYSTEMS: Record<BatchKind, System> = BATCH_SYSTEMS;
const KINDS = Object.keys(SYSTEMS) as BatchKind[];

const ABSENT: BatchSite = {
  available: false,
  reason: null,
  reason_code: 'not_installed',
  submit_host: null,
  partitions: [],
  qos: [],
  accounts: [],
  unknown: {},
};

export const asKind = (text: string | undefined): Kind => KINDS.find(k => k === text) ?? 'local';

const batch = (kind: Kind | undefined): BatchKind => KINDS.find(k => k === kind) ?? 'slurm';

export const systemOf = (kind: Kind | undefined): System => SYSTEMS[batch(kind)];

/** What that system offers here. */
export const partOf = (site: Site, kind: Kind): BatchSite => site[batch(kind)] ?? ABSENT;

/** Those whose commands were found, or else Slurm, which then says why it cannot be used. */
export function installed(site: Site): BatchKind[] {
  const found = KINDS.filter(kind => partOf(site, kind).reason_code !== 'not_installed');
  return found.length ? found : ['slurm'];
}

/** Those that answer. The first is the usual one. */
export const available = (site: Site | null): BatchKind[] =>
  KINDS.filter(kind => site && partOf(site, kind).available);
