import { expect, test } from 'vitest';

import { Site } from '../src/api/types';
import { propose, withGpu } from '../src/model/proposal';
import { available, installed } from '../src/model/systems';
import { site } from './samples';

const { slurm } = site();
const absent = { ...slurm, available: false, reason_code: 'not_installed' as const };
const silent = { ...slurm, available: false, reason_code: 'not_answering' as const };
const having = (parts: Partial<Site>): Site => ({ ...site(), slurm: absent, ...parts });

test('the form offers the systems that were found, and Slurm where there is none', () => {
  const two = having({ pbs: silent, sge: slurm });
  expect([installed(two), available(two)]).toEqual([['pbs', 'sge'], ['sge']]);
  expect([installed(having({})), available(having({}))]).toEqual([['slurm'], []]);
});

test("a new form is for the site's own system, without what was chosen for another", () => {
  const context = { site: having({ pbs: slurm }), openKernel: null, takenNames: [] };
  expect(propose({}, context).kind).toBe('pbs');
  expect(propose({ kind: 'local' }, context).kind).toBe('local');
  expect(propose({ kind: 'pbs', account: 'a' }, context).account).toBe('a');
  const moved = propose({ kind: 'slurm', qos: 'lion', cores: 2 }, context);
  expect(moved).toEqual({ name: 'cluster', kind: 'pbs', cores: 2 });
});

test('a GPU is asked of the system that was chosen, if it has one', () => {
  const both = having({ slurm, lsf: slurm });
  expect(withGpu({ kind: 'lsf' }, both)).toEqual({ kind: 'lsf', gpus: 1 });
});
