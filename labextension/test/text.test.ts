import fc from 'fast-check';
import { expect, test } from 'vitest';

import { MessagePart } from '../src/api/types';
import { JobRow } from '../src/model/jobs';
import { describeCheck, describeLoss, describeUsage, headline } from '../src/model/describe';
import { describeTotal } from '../src/model/describe';
import { formatBytes, formatDuration, resolvedSeconds } from '../src/model/format';
import { check, cluster, GIB, job, trans } from './samples';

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

test("a card does not say twice what a job's row says", () => {
  const held = job({ state: 'pending', explanation: 'It is held.' });
  const plain = (text: string): MessagePart => ({ text, code: null, job: null });
  const quote: MessagePart = { text: 'Job 7: It is held.', code: 'job_explanation', job: '7' };
  const logLine: MessagePart = { text: 'The log ends: oops', code: 'log_line', job: null };
  const of = (message_parts: MessagePart[], rows: JobRow[] = [[held]]) =>
    headline(cluster({ message_parts, jobs: [held], attention: 'site' }), rows);
  expect(of([plain('1 waiting.'), quote])).toEqual({ text: '1 waiting.', attention: 'none' });
  expect(of([plain('Slurm is silent.')])).toEqual({ text: 'Slurm is silent.', attention: 'site' });
  expect(of([plain('Gave up.'), quote, logLine]).text).toBe('Gave up.');
  expect(of([quote], [[{ ...held, id: '8' }]]).text).toBe('');
  expect(of([quote], [])).toEqual({ text: quote.text, attention: 'site' });
});

test('a message without parts is shown whole', () => {
  const old = cluster({ message: 'Job 7: It is held.', message_parts: undefined });
  expect(headline(old, []).text).toBe('Job 7: It is held.');
});

test('a stop loses something only with tasks or results', () => {
  expect(describeLoss(cluster(), trans)).toBeNull();
  expect(describeLoss(cluster({ tasks: 1, results: 3 }), trans)).toBe(
    '1 unfinished task will be lost. 3 results in memory will be lost.',
  );
});

test('a deletion loses the list of runs too, which a stop keeps', () => {
  const runs = { staged: 2, running: 1, completed: 0, failed: 0, stopped: 0 };
  const busy = cluster({ runs, tasks: 1 });
  expect(describeLoss(busy, trans)).toBe('1 run will be cut off.');
  expect(describeLoss(busy, trans, true)).toBe(
    '1 run will be cut off. Its list of 3 runs will be lost.',
  );
});

test('usage names only what was used, with its idle share', () => {
  const usage = { gpu_hours: 0, idle_gpu_hours: 0, core_hours: 1.5, idle_core_hours: 0.6 };
  expect(describeUsage(usage, trans)).toEqual(['1.50 core hours (40% idle)']);
  expect(describeUsage({ ...usage, gpu_hours: 120 }, trans)[0]).toBe('120 GPU hours (0% idle)');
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

test('the jobs that have workers are added up, from two on', () => {
  const { resolved } = cluster();
  const size = resolved && { ...resolved, gpus: 1, cores: 4, memory: '1.5 GiB' };
  const [works, waits] = [
    job({ state: 'running', workers: 1 }),
    job({ state: 'pending', workers: 0 }),
  ];
  const total = (...jobs: (typeof works)[]) =>
    describeTotal(cluster({ resolved: size, jobs }), trans);
  expect(total(works, waits)).toBeNull();
  expect(total(works, works, waits)).toBe('In all: 2 GPUs · 8 cores · 3 GiB');
});
