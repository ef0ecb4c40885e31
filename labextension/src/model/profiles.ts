/** Profiles as the server applies them: which one a name means, and what it adds to a spec. */

import { JSONExt, PartialJSONValue } from '@lumino/coreutils';

import { SLURM_FIELDS } from '../api/fields';
import { Cluster, Field, KeptProfile, Options, Profile, Site, SpecInput } from '../api/types';
import { Draft, toSpec, without } from './draft';

const sameName = (a: string, b = ''): boolean => a.toLowerCase() === b.toLowerCase();

/** The one rule for letter case: the exact spelling, or else another. */
function spelled<T extends { name: string }>(all: T[], name: string): T | undefined {
  return all.find(each => each.name === name) ?? all.find(each => sameName(each.name, name));
}

export function findProfile(site: Site | null, name = ''): Profile | undefined {
  return spelled(site?.profiles ?? [], name);
}

/** The deleted profile that this name means for that cluster, which the server keeps for it. */
export function keptFor(site: Site | null, cluster: string, name = ''): KeptProfile | undefined {
  const kept = site?.kept_profiles.filter(({ clusters }) => clusters.includes(cluster)) ?? [];
  const meant = spelled([...kept, ...(site?.profiles ?? [])], name);
  return kept.find(each => each === meant);
}

/** The names of the clusters that a profile of this name would give their values. */
export function followers(site: Site | null, clusters: readonly Cluster[], name: string): string[] {
  return clusters
    .filter(({ spec }) => {
      const now = keptFor(site, spec.name, spec.profile) ?? findProfile(site, spec.profile);
      return spec.profile === name || now?.name === name;
    })
    .map(cluster => cluster.name);
}

/** A profile's values, less those that a related field of the spec overrules. */
export function fromProfile(profile: Options, spec: SpecInput): Options {
  return without(profile, [
    ...(spec.kernel || spec.python ? ['kernel', 'python'] : []),
    ...(spec.gpus === 0 ? ['gpu_type'] : []),
    ...(spec.gpu_type && profile.gpus === 0 ? ['gpus'] : []),
  ]);
}

/** The fields that the user has emptied, or left behind by choosing this machine. */
function emptied({ edits }: Draft): string[] {
  const blank = Object.entries(edits).filter(
    ([, text]) => typeof text === 'string' && !text.trim(),
  );
  return [...blank.map(([field]) => field), ...(edits.kind === 'local' ? SLURM_FIELDS : [])];
}

/** A spec laid over its profile's values, with no profile left to name. */
export function flatten(profile: Options, spec: SpecInput, draft?: Draft): SpecInput {
  const inherited = without(fromProfile(profile, spec), draft ? emptied(draft) : []);
  return without({ ...inherited, ...spec }, ['profile']);
}

/** The spec that a draft comes to. It names its profile, and holds only what differs from that. */
export function overProfile(draft: Draft, profile: Options): SpecInput {
  const spec = toSpec(draft);
  // A spec has no way to unset a profile's field, so it takes a copy of the others instead.
  if (emptied(draft).some(field => field in fromProfile(profile, spec))) {
    return flatten(profile, spec, draft);
  }
  const isSame = (field: Field): boolean =>
    field in profile &&
    JSONExt.deepEqual(spec[field] as PartialJSONValue, (profile as SpecInput)[field] as never);
  return without(spec, (Object.keys(draft.edits) as Field[]).filter(isSame));
}
