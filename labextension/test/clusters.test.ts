import { afterEach, beforeEach, expect, test, vi } from 'vitest';

import { Api, ApiError } from '../src/api/client';
import { Cluster } from '../src/api/types';
import { ClusterModel } from '../src/model/clusters';
import { cluster, job, site } from './samples';

const MINUTE = 60_000;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

async function loaded(...clusters: Cluster[]) {
  const api = {
    clusters: vi.fn<Api['clusters']>(() => Promise.resolve([...clusters])),
    site: vi.fn<Api['site']>(() => Promise.resolve(site())),
    stop: vi.fn<Api['stop']>(),
  };
  const model = new ClusterModel(api as unknown as Api);
  await vi.advanceTimersByTimeAsync(10);
  const pollsWithin = async (ms: number) => {
    api.clusters.mockClear();
    await vi.advanceTimersByTimeAsync(ms);
    return api.clusters.mock.calls.length;
  };
  return { api, model, pollsWithin };
}

test('the poll keeps the pace of the views in sight, and rests with none', async () => {
  const [panel, statusBar] = [{}, {}];
  const { api, model, pollsWithin } = await loaded(cluster({ jobs: [job()] }));
  expect(await pollsWithin(10 * MINUTE)).toBe(0);
  model.watch(panel, 'fast');
  expect(await pollsWithin(10)).toBe(1);
  expect(await pollsWithin(MINUTE)).toBe(30);
  model.watch(statusBar, 'slow');
  model.watch(panel, null);
  await pollsWithin(10);
  expect(await pollsWithin(MINUTE)).toBe(4);
  model.watch(statusBar, null);
  expect(await pollsWithin(10 * MINUTE)).toBe(0);
  expect(api.site).not.toHaveBeenCalled();
});

test('unseen, it polls slowly until the wait is over, and tells the news once', async () => {
  const { api, model, pollsWithin } = await loaded(cluster({ jobs: [job({ state: 'pending' })] }));
  const news: string[] = [];
  model.news.connect((_, { type }) => news.push(type));
  expect(await pollsWithin(MINUTE)).toBe(4);
  api.clusters.mockImplementation(() => Promise.resolve([cluster({ jobs: [job()] })]));
  expect(await pollsWithin(10 * MINUTE)).toBe(1);
  expect(news).toEqual(['wait-ended']);
});

test('a failed poll keeps the cards and says why, until the next one works', async () => {
  const { api, model } = await loaded(cluster());
  api.clusters.mockRejectedValueOnce(new ApiError('No answer.'));
  await model.refresh();
  expect([model.listError, model.clusters?.length]).toEqual(['No answer.', 1]);
  await model.refresh();
  expect(model.listError).toBeNull();
});

test('a list that is older than an action does not undo it', async () => {
  const { api, model } = await loaded(cluster());
  let answer = (clusters: Cluster[]): unknown => clusters;
  api.clusters.mockReturnValueOnce(new Promise(resolve => (answer = resolve)));
  const slowList = model.refresh();
  api.stop.mockResolvedValue(cluster({ state: 'stopping' }));
  await model.stop('gpu');
  answer([cluster()]);
  await slowList;
  expect(model.find('gpu')?.state).toBe('stopping');
});

test('a refusal stays on its own card through polls, until the next action', async () => {
  const { api, model } = await loaded(cluster(), cluster({ name: 'other' }));
  api.stop.mockRejectedValueOnce(new ApiError('Slurm does not answer.', 503));
  expect(await model.stop('gpu')).toBe(false);
  await model.refresh();
  expect(model.refusal('gpu')).toEqual([{ field: null, message: 'Slurm does not answer.' }]);
  expect(model.refusal('other')).toEqual([]);
  api.stop.mockResolvedValue(cluster({ state: 'stopping' }));
  expect(await model.stop('gpu')).toBe(true);
  expect(model.refusal('gpu')).toEqual([]);
});
