/** Remembers the last spec, and fills a new form from it. */

import { SLURM_FIELDS } from '../api/fields';
import { Site, Spec } from '../api/types';
import { freeName, without } from './draft';

/** What to keep of a request. Variables often hold secrets, and a workspace can be exported. */
export function toRemember(spec: Spec): Partial<Spec> {
  return without(spec, ['env']);
}

/** What a new form starts with: the last request, as far as it still applies here. */
export function propose(
  last: Partial<Spec>,
  context: { site: Site | null; openKernel: string | null; takenNames: string[] },
): Partial<Spec> {
  const { site, openKernel, takenNames } = context;
  let spec: Partial<Spec> = { ...last, name: freeName(last.name ?? 'cluster', takenNames) };
  const profile = site?.profiles.find(({ name }) => name === spec.profile);
  if (!profile) {
    delete spec.profile;
  }
  if (site?.slurm.available) {
    spec.kind ??= 'slurm';
  } else if (spec.kind !== 'local') {
    spec = {
      ...without(spec, [...SLURM_FIELDS, 'gpus', 'walltime', 'profile', 'pools']),
      kind: 'local',
    };
  }
  const profileDecides = spec.profile && (profile?.spec.kernel ?? profile?.spec.python);
  const kernel = [profileDecides ? null : openKernel, spec.kernel].find(name =>
    site?.kernels.some(kernel => kernel.usable && kernel.name === name),
  );
  delete spec.kernel;
  return kernel && !spec.python ? { ...spec, kernel } : spec;
}
