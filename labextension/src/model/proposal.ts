/** Remembers the last spec, and fills a new form from it. */

import { SLURM_FIELDS } from '../api/fields';
import { Options, Site, Spec } from '../api/types';
import { freeName, without } from './draft';
import { findProfile, flatten } from './profiles';
import { available, partOf } from './systems';

/** The last request, with the values that its profile had then. */
export type Remembered = Partial<Spec> & { profileValues?: Options };

/** What to keep of a request. Variables often hold secrets, and a workspace can be exported. */
export function toRemember(spec: Spec, site: Site | null): Remembered {
  const profile = findProfile(site, spec.profile);
  return {
    ...without(spec, ['env']),
    ...(profile && { profile: profile.name, profileValues: without(profile.spec, ['env']) }),
  };
}

/** The request with a GPU, if it has none and there are some. */
export function withGpu(spec: Partial<Spec>, site: Site | null): Partial<Spec> {
  const whole = flatten(findProfile(site, spec.profile)?.spec ?? {}, spec) as Partial<Spec>;
  if (!site || whole.gpus || whole.gpu_type) {
    return spec;
  }
  const withGpus = available(site).filter(kind =>
    partOf(site, kind).partitions.some(({ usable, gpus }) => usable && gpus.length),
  );
  const batch = withGpus.find(kind => kind === whole.kind) ?? withGpus[0];
  const kind = site.local.gpus > 0 && whole.kind === 'local' ? 'local' : batch;
  // These were chosen for jobs without one.
  const rest = without(whole, ['partition', 'qos', 'cores', 'memory', 'workers_per_job', 'pools']);
  return kind ? { ...rest, kind, gpus: 1 } : spec;
}

/** What a new form starts with: the last request, as far as it still applies here. */
export function propose(
  { profileValues, ...last }: Remembered,
  context: { site: Site | null; openKernel: string | null; takenNames: string[] },
): Partial<Spec> {
  const { site, openKernel, takenNames } = context;
  let spec: Partial<Spec> = { ...last, name: freeName(last.name ?? 'cluster', takenNames) };
  const profile = site?.profiles.find(({ name }) => name === spec.profile);
  if (!profile) {
    const kept = site?.kept_profiles.find(({ name }) => name === spec.profile);
    spec = flatten(kept?.spec ?? profileValues ?? {}, spec) as Partial<Spec>;
  }
  const kinds = available(site);
  const wanted = spec.kind ?? profile?.spec.kind ?? kinds[0];
  if (wanted === 'local' || kinds.some(kind => kind === wanted)) {
    spec.kind = wanted;
  } else {
    spec = {
      ...without(spec, [...SLURM_FIELDS, 'gpus', 'walltime', 'profile', 'pools']),
      kind: kinds[0] ?? 'local',
    };
  }
  const profileDecides = spec.profile && (profile?.spec.kernel ?? profile?.spec.python);
  const kernel = [profileDecides ? null : openKernel, spec.kernel].find(name =>
    site?.kernels.some(kernel => kernel.usable && kernel.name === name),
  );
  delete spec.kernel;
  return kernel && !spec.python ? { ...spec, kernel } : spec;
}
