import fc from 'fast-check';
import { expect, test } from 'vitest';

import { describeCheck, describeFacts } from '../src/model/describe';
import { formatBytes, formatDuration, formatShare, resolvedSeconds } from '../src/model/format';
import { check, cluster, GIB, trans } from './samples';

test.each([
  [-3, '0 s'],
  [59.9, '59 s'],
  [119, '1 min'],
  [5400, '1 h 30 min'],
  [86400, '1 d'],
])('%d seconds read as %s', (seconds, text) => {
  expect(formatDuration(seconds, trans)).toBe(text);
});

test('any whole number of minutes is read back from its text', () => {
  const minutes = fc.integer({ min: 1, max: 600_000 });
  const readsBack = (count: number) =>
    resolvedSeconds(formatDuration(count * 60, trans)) === count * 60;
  fc.assert(fc.property(minutes, readsBack), { seed: 1 });
});

test('a size is rounded, and a limit rounded down', () => {
  expect([0, 1024, 2.06 * GIB].map(bytes => formatBytes(bytes))).toEqual([
    '0 B',
    '1 KiB',
    '2.1 GiB',
  ]);
  expect(formatBytes(2.06 * GIB, Math.floor)).toBe('2 GiB');
});

test('a part is given in the unit of its whole, so that its width holds as it grows', () => {
  expect([GIB / 2, 12 * GIB].map(used => formatShare(used, 40 * GIB))).toEqual([
    '0.5 / 40 GiB',
    '12.0 / 40 GiB',
  ]);
});

test('the hours that were used are given with their idle share', () => {
  const usage = { gpu_hours: 0, idle_gpu_hours: 0, core_hours: 1.5, idle_core_hours: 0.6 };
  const hours = (changes: object) =>
    describeFacts(cluster({ usage: { ...usage, ...changes } }), trans).filter(([label]) =>
      label.endsWith('hours'),
    );
  expect(hours({})).toEqual([['Core hours', '1.50 · 40% idle']]);
  expect(hours({ gpu_hours: 120 })[0]).toEqual(['GPU hours', '120 · 0% idle']);
});

test('what is stored is counted by kind', () => {
  const [fact] = describeFacts(
    cluster({ stored: { results: 3, variables: 1, bytes: GIB } }),
    trans,
  );
  expect(fact).toEqual(['Stored', '1 GiB', '3 results', '1 variable']);
});

test('a request is summed up by worker, at full scale, and by its start', () => {
  const memory = { memory_bytes: 192 * GIB, memory_per_worker_bytes: 96 * GIB };
  const totals = { jobs: 2, workers: 2, cores: 24, gpus: 2, ...memory };
  const answer = check({ totals, estimated_start: '2030-01-01T02:00:00Z' });
  expect(describeCheck(answer, Date.parse('2030-01-01T00:30:00Z'), trans)).toEqual([
    '1 worker per job · 96 GiB per worker',
    'At most 2 jobs · 2 GPUs · 24 cores · 192 GiB',
    'Could start in about 1 h 30 min',
  ]);
  expect(describeCheck(answer, Date.parse('2030-01-01T02:00:05Z'), trans)[2]).toBe(
    'Could start now',
  );
});
