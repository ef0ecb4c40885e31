import { expect, test } from 'vitest';

import { Job } from '../src/api/types';
import { describeGpu, describeHoldings } from '../src/model/describe';
import { arrangeJobs, listIds, poolGpus } from '../src/model/jobs';
import { cluster, GIB, job, resolved, trans } from './samples';

const array = (count: number, changes: (index: number) => Partial<Job>) =>
  Array.from({ length: count }, (_, index) => job({ id: `4812_${index}`, ...changes(index) }));

test('the last failure stays in sight until a later job runs', () => {
  const at = (minute: number, state: Parameters<typeof job>[0]) =>
    job({ id: `${minute}`, submitted: `2030-01-01T00:0${minute}:00Z`, ...state });
  const past = [at(2, { state: 'failed' }), at(1, { state: 'failed' }), at(3, { state: 'ended' })];
  const current = (...live: typeof past) => arrangeJobs([...live, ...past]).current.map(listIds);
  expect(current(at(4, { state: 'pending' }))).toEqual(['2', '4']);
  expect(current(at(4, { state: 'running' }))).toEqual(['4']);
});

test('like jobs share a row, but one that holds results keeps its own', () => {
  const jobs = array(200, index =>
    index < 50
      ? { explanation: index % 2 ? 'It is idle.' : 'It is running tasks.' }
      : { state: 'pending', explanation: index < 198 ? 'No node is free.' : 'It is held.' },
  );
  jobs[7] = job({ id: '4812_7', held: { results: 1, bytes: 1 } });
  expect(arrangeJobs(jobs).current.map(listIds)).toEqual([
    '4812_0–6, 4812_8–49',
    '4812_7',
    '4812_50–197',
    '4812_198',
    '4812_199',
  ]);
});

test('a card keeps all but the first rows of unlike jobs folded', () => {
  const { current, more } = arrangeJobs(
    array(100, i => ({ state: 'pending', explanation: `${i}` })),
  );
  expect([current.length, more.length]).toEqual([8, 92]);
});

test('a list of scattered ids is cut short', () => {
  expect(listIds(['1', '2', '4', 'x', '9'].map(id => job({ id })))).toBe('1–2, 4, x, …');
});

test('a GPU shows what its driver tells, and a group the sum', () => {
  const memory = { memory_used_bytes: GIB, memory_total_bytes: 16 * GIB };
  const busy = { id: 0, name: 'T4', utilization: 90, idle_seconds: 0, ...memory };
  const idle = { ...busy, utilization: 0, idle_seconds: 720 };
  const slice = { ...busy, utilization: null, idle_seconds: null };
  expect(
    [busy, idle, slice, poolGpus([busy, idle])].map(gpu => describeGpu('G', gpu, trans)),
  ).toEqual([
    ['G · 90%', '1.0 / 16 GiB'],
    ['G · idle 12 min', '1.0 / 16 GiB'],
    ['G', '1.0 / 16 GiB'],
    ['G · 45%', '2.0 / 32 GiB'],
  ]);
});

test('the status bar counts what is held apart from what waits', () => {
  const jobs = (['running', 'starting', 'pending', 'failed'] as const).map(state => job({ state }));
  const clusters = [cluster({ jobs, resolved: resolved({ gpus: 2 }) }), cluster({ jobs: [job()] })];
  expect(describeHoldings(clusters, trans)).toBe('3 jobs · 4 GPUs · 1 job waiting');
  expect(describeHoldings([cluster()], trans)).toBe('');
});
