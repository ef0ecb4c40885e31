import { expect, test } from 'vitest';

import { RemoteKernel } from '../src/api/types';
import { Losses } from '../src/model/losses';
import { cell, cluster, job, trans } from './samples';

const losses = new Losses(trans, ({ notebook }) => notebook ?? '');

const kernel = (changes: Partial<RemoteKernel> = {}): RemoteKernel => ({
  id: 'one',
  notebook: 'a.ipynb',
  kernel_id: null,
  job: '7',
  busy: false,
  memory_bytes: 0,
  gpu_memory_bytes: null,
  variables: 0,
  unsavable: [],
  processes: [],
  ...changes,
});

const unsavable = kernel({ variables: 1, unsavable: ['rows', "a widget's callback"] });
const NAMED = "a.ipynb will lose what cannot be saved: rows, a widget's callback.";
const SETTINGS = "The cluster's settings and logs will be lost.";
const kept = (results: number) => job({ held: { results, bytes: 0 }, explanation: 'It is kept.' });

test('a stop asks nothing where all can be saved, and a deletion always asks', () => {
  const safe = cluster({ jobs: [job()], kernels: [kernel({ variables: 3 })] });
  expect(losses.ofStop(safe)).toEqual([]);
  expect(losses.ofDelete(safe)).toEqual([SETTINGS]);
  expect(losses.ofDelete(cluster({ state: 'stopped' }))).toEqual([SETTINGS]);
});

test('a stop and a deletion name what cannot be saved, and count tasks and results', () => {
  const full = cluster({ kernels: [unsavable], tasks: 1, results: 3 });
  const lost = [NAMED, '1 unfinished task will be lost.', '3 results will be lost.'];
  expect(losses.ofStop(full)).toEqual(lost);
  expect(losses.ofDelete(full)).toEqual([...lost, SETTINGS]);
});

test('a running cell is interrupted and saved, and is not counted as a lost task', () => {
  const busy = cluster({ kernels: [kernel({ busy: true })], tasks: 1 });
  const interrupted: unknown = expect.stringMatching(/cell of a.ipynb will be interrupted.*saved/);
  expect(losses.ofStop(busy)).toEqual([interrupted]);
  expect(losses.ofRelease(busy, job())).toContainEqual(interrupted);
});

test('a deletion loses the list of runs too, which a stop keeps', () => {
  const runs = { staged: 2, running: 1, completed: 0, failed: 0, stopped: 0 };
  const busy = cluster({ runs, tasks: 1 });
  expect(losses.ofStop(busy)).toEqual(['1 run will be cut off.']);
  expect(losses.ofDelete(busy)).toContain('The list of 3 runs will be lost.');
});

test('releasing a job names what that job holds, once', () => {
  const both = cluster({ kernels: [unsavable, kernel({ job: '8', unsavable: ['other'] })] });
  const held = 'Job 7 will lose what it cannot save. It is kept.';
  expect(losses.ofRelease(both, kept(0))).toEqual([NAMED]);
  expect(losses.ofRelease(both, kept(1))).toEqual([NAMED, held]);
  expect(losses.ofRelease(cluster(), kept(0))).toEqual([held]);
  expect(losses.ofStop(cluster({ jobs: [kept(1)] }))).toEqual([held]);
});

test.each([
  ['pending', /^$/],
  ['running', /cut off. An actor/],
  ['draining', /not saved yet/],
] as const)('releasing a %s job says what it may hold', (state, text) => {
  expect(losses.ofRelease(cluster(), job({ state })).join()).toMatch(text);
});

test('releasing the idle jobs names the variables of those jobs alone', () => {
  const busy = kernel({ job: '8', busy: true, unsavable: ['other'] });
  expect(losses.ofReleasingIdle(cluster({ kernels: [unsavable, busy] }))).toEqual([
    `When job 7 goes, ${NAMED}`,
  ]);
});

test.each([
  ['main', { mode: 'fixed', jobs: 0 }, 1],
  ['main', { mode: 'adaptive', minimum: 0, maximum: 0 }, 1],
  ['main', { mode: 'fixed', jobs: 1 }, 0],
  ['main', { mode: 'fixed', jobs: 'many' }, 0],
  ['main', null, 0],
  ['cpu', { mode: 'fixed', jobs: 0 }, 0],
])('scaling %s to %j has %d things to lose', (pool, scaling, count) => {
  const one = cluster({ jobs: [job()], kernels: [unsavable] });
  expect(losses.ofScaling(one, pool, scaling)).toHaveLength(count);
});

test('a restart names what cannot be saved, the processes that end, and a running cell', () => {
  expect(losses.ofRestart(cluster(), kernel({ variables: 3 }))).toEqual([]);
  expect(
    losses.ofRestart(cluster(), { ...unsavable, busy: true, processes: ['sleep 70'] }),
  ).toEqual([
    expect.stringContaining("will lose what cannot be saved: rows, a widget's callback."),
    'A process that a cell started will end: sleep 70',
    expect.stringContaining('will be interrupted'),
  ]);
});

test('a long list of names ends in a count', () => {
  const many = kernel({ unsavable: Array.from({ length: 25 }, (_, index) => `v${index}`) });
  expect(losses.ofRestart(cluster(), many).join()).toMatch(/v19 and 5 more\.$/);
});

test('what ends a remote kernel names its background cell, and those that wait in vain', () => {
  const behind = cell({ id: 'second', number: 4, state: 'waiting', title: 'test()' });
  const elsewhere = cell({ queue: 'two', kernel: 'two', notebook: 'b.ipynb', state: 'waiting' });
  const background = [cell({ state: 'completed' }), cell(), behind, elsewhere];
  const busy = kernel({ busy: true });
  const full = cluster({ jobs: [job()], kernels: [busy], background, tasks: 1 });
  const own = [
    'Background cell [3] of a.ipynb, “train()”, will be interrupted. What it has done is kept, as far as it can be.',
    'Background cell [4] of a.ipynb, “test()”, will not run.',
  ];
  const all = [...own, 'Background cell [3] of b.ipynb, “train()”, will not run.'];
  expect(losses.ofStop(full)).toEqual(all);
  expect(losses.ofDelete(full)).toEqual([...all, SETTINGS]);
  expect(losses.ofRestart(full, busy)).toEqual(own);
  expect(losses.ofRelease(full, job()).slice(0, -1)).toEqual(own);
  expect(losses.ofRelease(full, job({ id: '8' })).slice(0, -1)).toEqual([]);
});
