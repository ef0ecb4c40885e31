import fc from 'fast-check';
import { expect, test } from 'vitest';

import { Spec } from '../src/api/types';
import { changesBetween, draftProblems, freeName, toSpec, toText } from '../src/model/draft';
import { propose, toRemember, withGpu } from '../src/model/proposal';
import { site, trans } from './samples';

test('an edit changes its own field and no other, known to the panel or not', () => {
  const base = { name: 'a', cores: 2, env: {}, prologue: ['', ' x '], newer: [1] } as Spec;
  const spec = toSpec({ base, edits: { memory: ' 8g ', cores: '' } });
  expect(spec).toEqual({ name: 'a', memory: '8g', env: {}, prologue: ['', ' x '], newer: [1] });
  expect(changesBetween(base, spec)).toEqual({ cores: null, memory: '8g' });
});

test('text that is no count reaches the server as typed', () => {
  const scaling = { mode: 'fixed', jobs: '-1', minimum: '0', maximum: '1' } as const;
  expect(toSpec({ base: {}, edits: { cores: '4x', gpus: ' 2 ', scaling } })).toEqual({
    cores: '4x',
    gpus: 2,
    scaling: { mode: 'fixed', jobs: '-1' },
  });
});

test('any variables survive being shown and read back', () => {
  const variables = fc.dictionary(fc.stringMatching(/^[A-Za-z_]\w*$/), fc.string(), { minKeys: 1 });
  const survives = (env: Record<string, string>) => {
    const draft = { base: {}, edits: { env: toText(env) } };
    expect(Object.entries(toSpec(draft).env as object)).toEqual(Object.entries(env));
    expect(draftProblems(draft, trans)).toEqual([]);
  };
  fc.assert(fc.property(variables, survives), { seed: 1 });
});

test('a line that a map would swallow is a problem', () => {
  expect(
    draftProblems({ base: {}, edits: { env: 'A=1\r\n\r\nA =2', resources: 'MEM' } }, trans),
  ).toEqual([
    { field: 'env', message: 'A is given twice. Keep one.' },
    { field: 'resources', message: 'Write "MEM" as NAME=value.' },
  ]);
});

test.each([
  ['gpu', [], 'gpu'],
  ['gpu', ['gpu', 'gpu-2'], 'gpu-3'],
  ['gpu-2', ['gpu-2'], 'gpu-3'],
  ['x'.repeat(64), ['x'.repeat(64)], `${'x'.repeat(59)}-2`],
])('the free name for %s among %j', (wanted, taken, name) => {
  expect(freeName(wanted, taken)).toBe(name);
});

const here = { site: site(), openKernel: 'python3', takenNames: ['gpu'] };

test("a new form is the last request, less its variables, on the open notebook's kernel", () => {
  const last = toRemember(
    { name: 'gpu', kind: 'slurm', qos: 'short', env: { TOKEN: 'secret' } },
    site(),
  );
  expect(propose(last, here)).toEqual({
    name: 'gpu-2',
    kind: 'slurm',
    qos: 'short',
    kernel: 'python3',
  });
});

test('no kernel is proposed that cannot be used, or where an interpreter is named', () => {
  expect(propose({ kernel: 'gone' }, { ...here, openKernel: 'ir' }).kernel).toBeUndefined();
  expect(propose({ python: '/opt/python' }, here).kernel).toBeUndefined();
  expect(propose({ profile: 'Boxed' }, here).kernel).toBeUndefined();
});

test('without Slurm, a request that was for Slurm becomes one for this machine', () => {
  const laptop = site();
  laptop.slurm.available = false;
  const last = { kind: 'slurm', partition: 'big', gpus: 2, profile: 'Medium', cores: 2 } as const;
  expect(propose(last, { ...here, site: laptop, openKernel: null })).toEqual({
    name: 'cluster',
    kind: 'local',
    cores: 2,
  });
});

test('a new form has the values of a profile that was deleted since the last request', () => {
  const last = toRemember({ name: 'a', profile: 'medium', cores: 2 }, site());
  expect(propose(last, here)).toMatchObject({ profile: 'Medium' });
  const later = { ...site(), profiles: [{ name: 'MEDIUM', source: 'user' as const, spec: {} }] };
  expect(propose(last, { ...here, site: later, openKernel: null })).toEqual({
    name: 'a',
    kind: 'slurm',
    cores: 2,
    gpu_type: '3g.20gb',
  });
});

test('for a cell, a request gets a GPU where it has none and there are some', () => {
  const cpu = { kind: 'slurm', partition: 'cpu', account: 'lab', gpus: 0 } as const;
  expect(withGpu(cpu, site())).toEqual({ kind: 'slurm', account: 'lab', gpus: 1 });
  expect(withGpu({ profile: 'Medium' }, site())).toEqual({ profile: 'Medium' });
  const laptop = site();
  laptop.slurm.available = false;
  expect(withGpu({ kind: 'local' }, laptop)).toEqual({ kind: 'local' });
  laptop.local.gpus = 2;
  expect(withGpu({ kind: 'local' }, laptop)).toEqual({ kind: 'local', gpus: 1 });
});

test('a prologue keeps its blank lines, so that its lines keep their numbers', () => {
  const spec = toSpec({ base: {}, edits: { prologue: '\na\r\n\nb \n\n' } });
  expect(spec.prologue).toEqual(['', 'a', '', 'b ']);
});
