/** How one choice in the form narrows the next: GPU, then partition, then account and QoS. */

import { TranslationBundle } from '@jupyterlab/translation';

import { Gpu, Partition, Qos, BatchSite } from '../api/types';
import { formatBytes, formatDuration } from './format';

export interface Choice {
  value: string;
  label: string;
  /** What it offers, or why it cannot work. */
  detail?: string;
  disabled?: boolean;
}

/** What the form asks for so far. An empty name leaves that choice to the site. */
export interface Wanted {
  gpus: number;
  gpuType: string;
  partition: string;
  qos: string;
  account: string;
}

export type ListField = 'gpu_type' | 'partition' | 'qos' | 'account';

const READ_FROM: Record<ListField, string[]> = {
  gpu_type: ['partitions', 'nodes'],
  partition: ['partitions'],
  qos: ['qos', 'accounts'],
  account: ['accounts'],
};

/** Why the site gave no list for a field, which must then be typed; or null. */
export function whyUnlisted(part: BatchSite, field: ListField): string | null {
  return READ_FROM[field].map(what => part.unknown[what]).find(Boolean) ?? null;
}

function choice(name: string, obstacle: string | null, summary?: string): Choice {
  return { value: name, label: name, detail: obstacle ?? summary, disabled: obstacle !== null };
}

const sameName = (a: string | null, b: string): boolean => a?.toLowerCase() === b.toLowerCase();

/** The entry that was asked for, or the site's default where none was. */
function pick<T extends { name: string; default: boolean }>(all: T[], name: string): T | undefined {
  return all.find(item => (name ? sameName(item.name, name) : item.default));
}

function matchingGpus(partition: Partition, type: string): Gpu[] {
  return partition.gpus.filter(gpu => !type || sameName(gpu.type, type));
}

function gpuObstacle(
  partition: Partition,
  { gpus, gpuType }: Wanted,
  trans: TranslationBundle,
): string | null {
  const most = Math.max(
    0,
    ...matchingGpus(partition, gpuType).map(gpu => gpu.per_node),
    // A job that takes any type can mix those of one node.
    ...(gpuType ? [] : partition.nodes).map(node =>
      Object.values(node.gpus).reduce((sum, count) => sum + count, 0),
    ),
  );
  if (gpus <= most) {
    return null;
  }
  if (most > 0) {
    return trans._n('at most %1 such GPU per job', 'at most %1 such GPUs per job', most);
  }
  return gpuType ? trans.__('has no %1', gpuType) : trans.__('has no GPUs');
}

/** A partition never disables a GPU type: the type is chosen first. */
export function gpuChoices(part: BatchSite, wanted: Wanted, trans: TranslationBundle): Choice[] {
  const types = new Set(part.partitions.flatMap(({ gpus }) => gpus.flatMap(g => g.type ?? [])));
  return [...types].map(type => {
    const homes = part.partitions.filter(partition => matchingGpus(partition, type).length);
    const usable = homes.filter(partition => partition.usable);
    const chosen = usable.filter(partition => sameName(partition.name, wanted.partition));
    // Partitions share nodes, so their counts do not add up.
    const [best] = (chosen.length ? chosen : usable)
      .flatMap(partition => matchingGpus(partition, type))
      .sort((a, b) => b.free - a.free || b.total - a.total);
    if (!best) {
      const names = homes.map(partition => partition.name).join(', ');
      return choice(type, trans.__('only in %1, which you cannot use', names));
    }
    return choice(type, null, trans.__('%1 of %2 free', best.free, best.total));
  });
}

export function partitionChoices(
  part: BatchSite,
  wanted: Wanted,
  trans: TranslationBundle,
): Choice[] {
  return part.partitions.map(partition => {
    const { name, usable, reason, max_walltime_seconds: limit } = partition;
    if (!usable) {
      return choice(name, reason ?? trans.__('not open to you'));
    }
    return choice(
      name,
      part.unknown.nodes ? null : gpuObstacle(partition, wanted, trans),
      limit === null ? undefined : trans.__('up to %1', formatDuration(limit, trans)),
    );
  });
}

function describeQos(qos: Qos, trans: TranslationBundle): string | undefined {
  const limits = [
    qos.max_walltime_seconds !== null && formatDuration(qos.max_walltime_seconds, trans),
    qos.max_gpus !== null && trans._n('%1 GPU', '%1 GPUs', qos.max_gpus),
    qos.max_jobs !== null && trans._n('%1 job', '%1 jobs', qos.max_jobs),
  ].filter(Boolean);
  return limits.length ? trans.__('up to %1', limits.join(', ')) : undefined;
}

export function qosChoices(part: BatchSite, wanted: Wanted, trans: TranslationBundle): Choice[] {
  const partition = pick(part.partitions, wanted.partition);
  const account = pick(part.accounts, wanted.account);
  const obstacle = ({ name, max_gpus }: Qos): string | null => {
    if (partition && !partition.qos.includes(name)) {
      return trans.__('not accepted in %1', partition.name);
    }
    if (account && !account.qos.includes(name)) {
      return trans.__('not granted to account %1', account.name);
    }
    return max_gpus !== null && wanted.gpus > max_gpus
      ? trans._n('allows only %1 GPU', 'allows only %1 GPUs', max_gpus)
      : null;
  };
  return part.qos.map(qos => choice(qos.name, obstacle(qos), describeQos(qos, trans)));
}

export function accountChoices(
  part: BatchSite,
  wanted: Wanted,
  trans: TranslationBundle,
): Choice[] {
  const partition = pick(part.partitions, wanted.partition);
  return part.accounts.map(({ name }) =>
    choice(
      name,
      partition && !partition.accounts.includes(name)
        ? trans.__('not accepted in %1', partition.name)
        : null,
    ),
  );
}

/** The node features that `constraint` can choose between. */
export function features(part: BatchSite, wanted: Wanted): string[] {
  const nodes = pick(part.partitions, wanted.partition)?.nodes ?? [];
  return [...new Set(nodes.flatMap(node => node.features))];
}

export type Bounds = Partial<Record<'walltime' | 'cores' | 'memory', string>>;

/** The tighter of the partition's and the QoS's limit on each size, in words. */
export function bounds(part: BatchSite, wanted: Wanted, trans: TranslationBundle): Bounds {
  const partition = pick(part.partitions, wanted.partition);
  const qos = pick(part.qos, wanted.qos);
  const nodes = (partition?.nodes ?? []).filter(
    node =>
      wanted.gpus === 0 ||
      Object.keys(node.gpus).some(type => !wanted.gpuType || sameName(type, wanted.gpuType)),
  );
  const largest = (size: 'cores' | 'memory_bytes'): number | null =>
    nodes.length ? Math.max(...nodes.map(node => node[size])) : null;
  const tighter = (
    ofPartition: number | null | undefined,
    ofQos: number | null | undefined,
    format: (limit: number) => string,
  ): string | undefined => {
    const limit = Math.min(ofPartition ?? Infinity, ofQos ?? Infinity);
    const source = limit === ofPartition ? partition : qos;
    return limit < Infinity ? trans.__('Up to %1 in %2', format(limit), source?.name) : undefined;
  };
  return {
    walltime: tighter(partition?.max_walltime_seconds, qos?.max_walltime_seconds, seconds =>
      formatDuration(seconds, trans),
    ),
    cores: tighter(largest('cores'), qos?.max_cores, String),
    memory: tighter(largest('memory_bytes'), qos?.max_memory_bytes, bytes =>
      formatBytes(bytes, Math.floor),
    ),
  };
}
