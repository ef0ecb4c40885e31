import { expect, test } from 'vitest';

import { BackgroundCell } from '../src/api/types';
import { describeEnd, describeProgress, Ends, queuesOf } from '../src/model/background';
import { widthsOf } from '../src/model/widths';
import { cell, cluster, resolved, trans } from './samples';

function browser(): () => Ends {
  const items = new Map<string, string>();
  const storage = {
    getItem: (key: string) => items.get(key) ?? null,
    setItem: (key: string, value: string) => void items.set(key, value),
  };
  return () => new Ends(() => storage);
}

const news = (page: Ends, ...background: BackgroundCell[]) =>
  page.newsIn([cluster({ background })]).map(({ id }) => id);

test('an end is told once, also on a page that was opened after it, and not after a reload', () => {
  const open = browser();
  const [page, done] = [open(), cell({ state: 'completed' })];
  expect(news(page, done, cell({ id: 'stopped', state: 'cancelled' }))).toEqual(['first']);
  expect(news(page, done)).toEqual([]);
  expect(news(open(), done, cell({ id: 'next', state: 'failed' }))).toEqual(['next']);
});

test('each page that has seen a cell run tells of its end', () => {
  const open = browser();
  const pages = [open(), open()];
  expect(pages.map(page => news(page, cell()))).toEqual([[], []]);
  expect(pages.map(page => news(page, cell({ state: 'failed' })))).toEqual([['first'], ['first']]);
});

test('a browser that may store nothing is still told once', () => {
  const [page, done] = [new Ends(() => expect.unreachable()), cell({ state: 'completed' })];
  expect([news(page, done), news(page, done)]).toEqual([['first'], []]);
});

test('cells are grouped as they are cancelled, and say what they wait for', () => {
  const background = [
    cell({ state: 'failed' }),
    cell(),
    cell({ queue: 'two', state: 'waiting' }),
    cell({ state: 'waiting', behind: 3, seconds: 5 }),
  ];
  const queues = queuesOf(cluster({ background }));
  expect(queues.map(cells => cells.map(each => describeProgress(each, trans)))).toEqual([
    ['Has run for 1 min', 'Has waited 5 s for cell [3]'],
    ['Has waited 1 min for its job'],
  ]);
});

test.each<[Partial<BackgroundCell>, string]>([
  [{ state: 'completed' }, 'completed after 1 min.'],
  [{ state: 'failed', error: 'KeyError: 1' }, 'failed after 1 min. KeyError: 1'],
  [
    { state: 'ended', is_alone: true },
    'ended after 1 min. Run %offload attach to get what is kept.',
  ],
])('the end of %j', (changes, text) => {
  expect(describeEnd(cell(changes), 'a.ipynb', trans)).toBe(`Cell [3] of a.ipynb ${text}`);
});

test.each([
  [{ gpus: 1, cores: 8 }, {}, ''],
  [{ gpus: 0, cores: 8 }, {}, ''],
  [{ gpus: 2 }, {}, '--gpus all, --ranks all'],
  [{ gpus: 4 }, { '--gpus': '3' }, '--gpus 2, --gpus 3, --gpus all, --ranks 2, --ranks all'],
  [{ gpus: 1, nodes: 3 }, {}, '--ranks 2, --ranks all'],
  [{ cores: 4, nodes: 2 }, {}, '--ranks 2, --ranks 4, --ranks all'],
  [{ gpus: 1 }, { '--ranks': '2' }, '--ranks 2'],
])('a job of %j offers a cell with %j: %s', (job, typed, offered) => {
  const widths = widthsOf(resolved(job), typed, trans);
  expect(widths.map(({ flag, value }) => `${flag} ${value}`).join(', ')).toBe(offered);
});
