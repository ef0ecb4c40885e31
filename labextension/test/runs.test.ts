import { afterEach, beforeEach, expect, test, vi } from 'vitest';

import { Api } from '../src/api/client';
import { Run, RunPage } from '../src/api/types';
import { describeRunTime } from '../src/model/describe';
import { RunsModel } from '../src/model/runs';
import { trans } from './samples';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function runsOf(total: number) {
  const runs = vi.fn<Api['runs']>((_, offset) =>
    Promise.resolve({
      total,
      sweeps: {},
      runs: offset < total ? [{ id: `${total - offset}` } as Run] : [],
    }),
  );
  return { runs, model: new RunsModel({ runs } as unknown as Api, 'gpu') };
}

test('one page is asked for, and only while it is in sight', async () => {
  const { runs, model } = runsOf(10_000);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(runs).not.toHaveBeenCalled();
  model.setSeen(true);
  await vi.advanceTimersByTimeAsync(10);
  model.setSeen(false);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(runs.mock.calls).toEqual([['gpu', 0, 10, null]]);
});

test('a page that has emptied gives way to the last one', async () => {
  const { model } = runsOf(25);
  await model.show(90, 'staged');
  expect(model.page).toEqual({ offset: 20, total: 25, sweeps: {}, runs: [{ id: '5' }] });
});

test('a late answer does not turn the page back', async () => {
  const { runs, model } = runsOf(25);
  let answer = (page: RunPage): unknown => page;
  runs.mockReturnValueOnce(new Promise(resolve => (answer = resolve)));
  const slow = model.refresh();
  await model.show(10);
  answer({ total: 25, sweeps: {}, runs: [] });
  await slow;
  expect(model.page?.offset).toBe(10);
});

test.each<[Partial<Run>, string | null]>([
  [{ state: 'staged', attempts: 0 }, '1 h'],
  [{ state: 'stopped', attempts: 0 }, null],
  [{ state: 'completed', attempts: 1, seconds: 120 }, '2 min'],
  [{ state: 'staged', attempts: 1, seconds: 120 }, '2 min in 1 attempt'],
  [{ state: 'running', attempts: 3, seconds: 7200 }, '2 h 10 min in 3 attempts'],
])('the time of the run %j is %j', (run, text) => {
  const times = { staged: '2030-01-01T00:00:00Z', started: '2030-01-01T00:50:00Z' };
  const now = Date.parse('2030-01-01T01:00:00Z');
  expect(describeRunTime({ ...times, ...run } as Run, now, trans)).toBe(text);
});
