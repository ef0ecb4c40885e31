import { expect, test, vi } from 'vitest';

import { Api, ApiError } from '../src/api/client';
import { Comparison } from '../src/api/types';
import { cellText, CompareModel, filtered, idOf, MOST_CURVES, Row } from '../src/model/compare';
import { NO_OPTIONS, stageFile } from '../src/model/run-options';

const ROWS: Row[] = [
  { id: '1', state: 'completed', opt: 'adam', lr: 0.001, loss: 0.25 },
  { id: '2', state: 'running', opt: 'sgd', lr: 0.1, loss: 9 },
  { id: '10', state: 'failed', opt: 'adamw', loss: 'nan' },
];

function modelOf(rows: Row[]) {
  const columns = ['acc', 'loss'].map(name => ({ name, key: name, kind: 'metric' as const }));
  const table: Comparison = { columns, rows, sweeps: {}, unread: 0 };
  const compare = vi.fn<Api['compare']>(() => Promise.resolve(table));
  const metrics = vi.fn<Api['metrics']>((_, id) =>
    Promise.resolve({ unread: false, series: { loss: { by: 'step', x: [1], y: [Number(id)] } } }),
  );
  return { compare, metrics, model: new CompareModel({ compare, metrics } as unknown as Api, 'a') };
}

test.each([
  ['', ['1', '2', '10']],
  ['ADAM', ['1', '10']],
  ['opt=adam', ['1']],
  ['loss < 10 opt!=adam', ['2']],
  ['lr=1e-3', ['1']],
  ['loss=nan', ['10']],
  ['id>=2', ['2', '10']],
  ['constructor>0', []],
])('the filter %j leaves the runs %j', (filter, ids) => {
  expect(filtered(ROWS, filter).map(idOf)).toEqual(ids);
});

test('numbers are shortened, but not whole ones', () => {
  const texts = [0.12657833, 12345678, 1e-7, false, undefined].map(cellText);
  expect(texts).toEqual(['0.126578', '12345678', '1e-7', 'false', '']);
});

test("only a running run's curves are asked for again", async () => {
  const { metrics, model } = modelOf(ROWS);
  await model.refresh();
  await model.refresh();
  expect(metrics.mock.calls.map(([, id]) => id)).toEqual(['1', '2', '10', '2']);
  expect([model.metric, model.curves.map(({ y }) => y)]).toEqual(['loss', [[1], [2], [10]]]);
});

test('the first runs are drawn until the user chooses, and never too many', async () => {
  const { model } = modelOf(Array.from({ length: 20 }, (_, n) => ({ id: `${n}` })));
  await model.refresh();
  expect(model.chosen).toEqual(['0', '1', '2', '3', '4']);
  for (let id = 4; id < 20; id++) {
    await model.toggle(`${id}`);
  }
  expect([model.curves.length, model.chosen.at(-1)]).toEqual([MOST_CURVES, '19']);
});

test('a second click turns the order, and a column that has gone gives way', async () => {
  const { compare, model } = modelOf(ROWS);
  await model.sortBy('acc');
  await model.sortBy('acc');
  expect([model.metric, compare.mock.lastCall]).toEqual(['acc', ['a', 'acc', true]]);
  compare.mockRejectedValueOnce(new ApiError('No run has it.', 400));
  await model.refresh();
  expect([model.error, compare.mock.lastCall]).toEqual([null, ['a', 'id', false]]);
});

test('a file is a sweep only with params, arguments or trials', async () => {
  const api = { stage: vi.fn(), sweep: vi.fn() };
  const stage = (options: object) =>
    stageFile(api as unknown as Api, 'a', 'f.ipynb', { ...NO_OPTIONS, ...options });
  await stage({ sets: ' \n' });
  await stage({ sets: 'a=1\n\nb=[1,2]\n', resume: true });
  expect(api.stage.mock.calls).toEqual([['a', { file: 'f.ipynb', resources: { GPU: 1 } }]]);
  expect(api.sweep.mock.lastCall?.[1]).toMatchObject({ sets: ['a=1', 'b=[1,2]'], resume: true });
});
