import { expect, test } from 'vitest';

import { findNews, stillHolds } from '../src/model/news';
import { cluster, job } from './samples';

const now = Date.parse('2030-01-01T00:10:00Z');
const waiting = cluster({ jobs: [job({ state: 'pending' })] });
const failed = cluster({ state: 'failed' });
const idle = (stops_in_seconds: number, results = 1) => cluster({ stops_in_seconds, results });

test('the end of a wait says how long it was', () => {
  expect(findNews(waiting, cluster({ jobs: [job()] }), now)).toMatchObject({
    type: 'wait-ended',
    waitedSeconds: 600,
  });
});

test.each([
  ['a failure', waiting, failed, 'failed'],
  ['a failure that is known', failed, failed, undefined],
  ['a stop', waiting, cluster({ state: 'stopped', jobs: [job({ state: 'ended' })] }), undefined],
  ['a job with no worker yet', waiting, cluster({ jobs: [job({ state: 'starting' })] }), undefined],
  [
    'a successor that starts',
    cluster({ jobs: [job({ id: '6' }), job({ state: 'pending' })] }),
    cluster({ jobs: [job({ id: '6' }), job()] }),
    undefined,
  ],
  ['the idle limit drawing near', idle(610), idle(590), 'stops-soon'],
  ['the idle limit once announced', idle(590), idle(580), undefined],
  ['the idle limit with nothing to lose', idle(610, 0), idle(590, 0), undefined],
  ['a short idle limit after a cell', cluster(), idle(120), undefined],
])('the news of %s', (_, before, after, type) => {
  expect(findNews(before, after, now)?.type).toBe(type);
});

test('news holds only while it is true', () => {
  const now = [failed, cluster({ state: 'stopped' }), cluster(), undefined];
  expect(now.map(each => stillHolds('failed', each))).toEqual([true, false, false, false]);
  expect(now.map(each => stillHolds('wait-ended', each))).toEqual([false, false, true, false]);
  expect([idle(5), cluster()].map(each => stillHolds('stops-soon', each))).toEqual([true, false]);
});
