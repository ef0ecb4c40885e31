import type { DockLayout, Widget } from '@lumino/widgets';
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';

import { DashboardApi } from '../src/api/dashboard';
import { Cluster } from '../src/api/types';
import { dashboardRoot } from '../src/dashboard/address';
import { describeLayout } from '../src/dashboard/layout';
import { DashboardModel } from '../src/dashboard/model';
import { parsePlots, plotId, searchPlots } from '../src/dashboard/plots';
import { ClusterModel } from '../src/model/clusters';
import { apiOn, cluster, serverOn, trans } from './samples';

const BASE = 'https://hub.example/user/me/';

test.each([
  ['8787', 'proxy/localhost:8787/'],
  [' :8787/status ', 'proxy/localhost:8787/'],
  ['127.0.0.1:8787', 'proxy/127.0.0.1:8787/'],
  ['http://0.0.0.0:8787/status', 'proxy/localhost:8787/'],
  ['http://node7:8787/dask/individual-cpu?x=1', 'proxy/node7:8787/dask/'],
  ['proxy/8787/status', 'proxy/8787/'],
  ['/proxy/8787/status', 'proxy/8787/'],
  ['/user/me/proxy/8787/status', 'proxy/8787/'],
  [`${BASE}proxy/8787/status`, 'proxy/8787/'],
  ['', null],
  ['tcp://127.0.0.1:8786', null],
  ['https://elsewhere.example/status', null],
  ['//elsewhere.example/status', null],
])('the address %j is reached at %s', (address, path) => {
  expect(dashboardRoot(address, BASE)).toBe(path && BASE + path);
});

test("whatever is typed, a pane stays on Jupyter's origin", () => {
  const part = fc.oneof(fc.string(), fc.constantFrom('/', '\\', ':', '@', '..', 'http://', '87'));
  const staysHome = (parts: string[]) =>
    new URL(dashboardRoot(parts.join(''), BASE) ?? BASE).origin === 'https://hub.example';
  fc.assert(fc.property(fc.array(part), staysHome), { seed: 1, numRuns: 500 });
});

const PLOTS = {
  'Individual Task Stream': '/individual-task-stream',
  'Individual Gpu Memory': '/individual-gpu-memory',
  'Individual Cluster Map': '/statics/individual-cluster-map.html',
};

test('plots are named in any of the usual ways, and found by their words', () => {
  const plots = parsePlots({ ...PLOTS, Up: '/../../tree', Number: 3 });
  expect(plots.map(({ id }) => id)).toEqual(['cluster-map', 'gpu-memory', 'task-stream']);
  expect(['Task Stream', '/individual-task-stream'].map(plotId)).toEqual([
    'task-stream',
    'task-stream',
  ]);
  expect(searchPlots(plots, ' MEM gpu')).toEqual([
    { id: 'gpu-memory', path: 'individual-gpu-memory' },
  ]);
});

test('a layout is saved with its outer splits first, and without other tabs', () => {
  type Area = DockLayout.AreaConfig;
  const tabs = (...ids: string[]): Area => ({
    type: 'tab-area',
    currentIndex: 0,
    widgets: ids.map(id => ({ id }) as Widget),
  });
  const split = (orientation: 'horizontal' | 'vertical', ...children: Area[]): Area => ({
    type: 'split-area',
    orientation,
    children,
    sizes: [],
  });
  const dock = split(
    'vertical',
    tabs('notebook'),
    split('horizontal', split('vertical', tabs('a'), tabs('b', 'notebook', 'c')), tabs('d')),
  );
  const layout = describeLayout(dock, ({ id }) => (id === 'notebook' ? undefined : id));
  expect(Object.entries(layout)).toEqual([
    ['a', { mode: 'split-bottom', ref: null }],
    ['d', { mode: 'split-right', ref: 'a' }],
    ['b', { mode: 'split-bottom', ref: 'a' }],
    ['c', { mode: 'tab-after', ref: 'b' }],
  ]);
});

const models: { dispose(): void }[] = [];
afterEach(() => models.splice(0).forEach(model => model.dispose()));

function modelOn(answer: (request: Request) => Response = () => Response.json(PLOTS)) {
  let listed: Cluster[] = [];
  const clusters = new ClusterModel(apiOn(() => Response.json(listed)));
  const asked = vi.fn(answer);
  const model = new DashboardModel(new DashboardApi(serverOn(asked), trans), clusters, trans);
  models.push(model, clusters);
  const list = (...next: Cluster[]) => {
    listed = next;
    return clusters.refresh();
  };
  return { model, asked, list };
}

const started = (address: string, name = 'gpu') =>
  cluster({ name, connection: { address }, dashboard_url: `/user/me/dashboard/${name}/` });

test('no scheduler is asked before a pane is in sight, and each start is a new dashboard', async () => {
  const { model, asked, list } = modelOn();
  await list(cluster({ name: 'a', state: 'stopped' }), started('tls://one'));
  expect([model.cluster?.name, asked.mock.calls]).toEqual(['gpu', []]);
  model.select({ name: 'gpu' });
  model.watch({}, true);
  await expect.poll(() => model.current).toMatchObject({ start: 'gpu tls://one' });
  await list(started('tls://two'));
  await expect.poll(() => model.current).toMatchObject({ start: 'gpu tls://two' });
  await list(started('tls://three', 'a'), cluster({ state: 'stopped' }));
  expect(model.current).toBe('gpu is stopped.');
});

test.each([
  [403, /may not reach node7.*host_allowlist/],
  [599, /Nothing answers there/],
  [200, /not a Dask dashboard/],
])("the proxy's %d is explained, and Jupyter's token is not sent", async (status, reason) => {
  const headers = { 'Content-Type': 'text/html' };
  const { model, asked } = modelOn(() => new Response('<html>', { status, headers }));
  await expect(model.visit('node7:8787')).rejects.toThrow(reason);
  expect(asked.mock.calls[0]?.[0].headers.has('Authorization')).toBe(false);
});
