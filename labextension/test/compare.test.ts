import { expect, test, vi } from 'vitest';

import { Api, ApiError } from '../src/api/client';
import { Comparison } from '../src/api/types';
import { CompareModel, MOST_CURVES, TICKED } from '../src/model/compare';
import { cellText, filtered, idOf, Row } from '../src/model/run-filter';
import { NO_OPTIONS, stageFile } from '../src/model/run-options';
import { countingSteps } from '../src/model/ticks';

const ROWS: Row[] = [
  { id: '1', state: 'completed', opt: 'adam', lr: 0.001, loss: 0.25, acc: 0.12657833 },
  { id: '2', state: 'running', opt: 'sgd', lr: 0.1, loss: 9, bn: true },
  { id: '10', state: 'failed', opt: 'adamw', loss: 'nan' },
];

function modelOf(rows: Row[]) {
  const columns = ['acc', 'loss'].map(name => ({ name, key: name, kind: 'metric' as const }));
  const table: Comparison = { columns, rows, sweeps: { 2: ['2', '10'] }, unread: 0 };
  const compare = vi.fn<Api['compare']>(() => Promise.resolve(table));
  const metrics = vi.fn<Api['metrics']>((_, id) =>
    Promise.resolve({ unread: false, series: { loss: { by: 'step', x: [1], y: [Number(id)] } } }),
  );
  return {
    compare,
    metrics,
    table,
    model: new CompareModel({ compare, metrics } as unknown as Api, 'a'),
  };
}

test.each([
  ['', ['1', '2', '10']],
  ['ADAM', ['1', '10']],
  ['opt=adam', ['1']],
  ['loss < 10 opt!=adam', ['2']],
  ['lr=1e-3', ['1']],
  ['lr==0.001', ['1']],
  ['lr == .1', ['2']],
  ['Loss<0.5', ['1']],
  ['opt=="Adam"', ['1']],
  ['bn=True', ['2']],
  ['acc=0.126578', ['1']],
  ['loss<', ['1', '2', '10']],
  ['loss<low', []],
  ['loss=nan', ['10']],
  ['id>=2', ['2', '10']],
  ['constructor>0', []],
])('the filter %j leaves the runs %j', (filter, ids) => {
  expect(filtered(ROWS, filter).map(idOf)).toEqual(ids);
});

test('a name in other letter case counts only in a run that lacks the exact one', () => {
  const rows: Row[] = [
    { id: '1', Loss: 0.1 },
    { id: '2', loss: 0.1 },
    { id: '3', Loss: 0.1, loss: 9 },
  ];
  expect(filtered(rows, 'loss<0.5').map(idOf)).toEqual(['1', '2']);
});

test('only the columns and curves of the runs that are left are shown', async () => {
  const { model } = modelOf(ROWS);
  await model.refresh();
  await model.toggle('10');
  const shown = () => [model.rows.map(idOf), model.metrics, model.chosen];
  model.arrange({ scope: '2' });
  expect(shown()).toEqual([['2', '10'], ['loss'], ['2']]);
  model.arrange({ scope: TICKED, filter: 'adam' });
  expect(shown()).toEqual([['1'], ['acc', 'loss'], ['1']]);
});

test('once its sweep is deleted, a comparison shows the other runs', async () => {
  const { model, table } = modelOf(ROWS);
  model.arrange({ scope: '2', ticked: ['2'] });
  Object.assign(table, { rows: ROWS.slice(0, 1), sweeps: {} });
  await model.refresh();
  expect([model.rows.map(idOf), model.chosen]).toEqual([['1'], ['1']]);
});

test.each([
  [[1, 2], 1, 1],
  [[0.5, 1, 2.5], 2, 1],
  [[0.1, 0.4], 0.3, 0.001],
])('the ticks for the epochs %j are at least so far apart', (xs, span, least) => {
  expect(countingSteps(xs, span)[0]).toBe(least);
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
  const { model } = modelOf(Array.from({ length: 20 }, (_, n) => ({ id: `${n}`, loss: n })));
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
