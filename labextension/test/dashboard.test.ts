import type { DockLayout, Widget } from '@lumino/widgets';
import fc from 'fast-check';
import { afterEach, expect, test, vi } from 'vitest';

import { DashboardApi } from '../src/api/dashboard';
import { Cluster } from '../src/api/types';
import { addressLabel, routesTo } from '../src/dashboard/address';
import { applyLayout, describeLayout } from '../src/dashboard/layout';
import { DashboardModel } from '../src/dashboard/model';
import { parsePlots, plotId, searchPlots } from '../src/dashboard/plots';
import { measure, resize } from '../src/dashboard/sizes';
import { ClusterModel } from '../src/model/clusters';
import { apiOn, cluster, serverOn, trans } from './samples';

const NOT_FOUND = { status: 404 };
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
  ['javascript://%0aalert(1)', null],
  ['data:text/html,http://x', null],
  [`blob:${BASE}`, null],
  ['//elsewhere.example/status', null],
])('the address %j is reached at %s', (address, path) => {
  const roots = routesTo(address, BASE).map(({ root }) => root);
  expect(roots).toEqual(path ? [BASE + path] : []);
});

test('an https dashboard on another site is reached directly, and its token stays out of sight', () => {
  const address = 'https://me:word@gateway.example/clusters/a/status?token=t';
  expect(routesTo(address, BASE)).toEqual([
    { root: 'https://gateway.example/clusters/a/', query: '?token=t', isDirect: true },
  ]);
  expect(addressLabel(address)).toBe('gateway.example/clusters/a');
});

test.each([
  ['node7:8787', [false, true]],
  ['127.0.0.1:8787', [false]],
  ['8787', [false]],
])(
  "from a plain HTTP page, %s is tried directly unless it is Jupyter's machine",
  (address, ways) => {
    expect(routesTo(address, 'http://login:8888/').map(({ isDirect }) => isDirect)).toEqual(ways);
  },
);

test("whatever is typed, a pane gets an http address, and knows if that is another site's", () => {
  const signs = ['/', '\\', ':', '@', '..', 'http://', 'https://', 'blob:', 'javascript:', '87'];
  const part = fc.oneof(fc.string(), fc.constantFrom(...signs, BASE));
  const isSafe = (parts: string[]) =>
    routesTo(parts.join(''), BASE).every(
      ({ root, isDirect }) =>
        root.startsWith('https://') &&
        isDirect === (new URL(root).origin !== 'https://hub.example'),
    );
  fc.assert(fc.property(fc.array(part), isSafe), { seed: 1, numRuns: 500 });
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

type Area = DockLayout.AreaConfig;
const tabs = (...ids: string[]): Area => ({
  type: 'tab-area',
  currentIndex: 0,
  widgets: ids.map(id => ({ id }) as Widget),
});
const split =
  (orientation: 'horizontal' | 'vertical') =>
  (sizes: number[], ...children: Area[]): Area => ({
    type: 'split-area',
    orientation,
    children,
    sizes,
  });
const [row, column] = [split('horizontal'), split('vertical')];
const plotOf = ({ id }: Widget) => (id.startsWith('notebook') ? undefined : id);
const sizesIn = (dock: Area) =>
  measure(dock).map(
    ([{ id }, { width, height }]) => `${id} ${width.toFixed(2)} ${height.toFixed(2)}`,
  );

test('a layout is saved with its outer splits first, its sizes, and no other tabs', () => {
  const left = column([0.5, 0.5], tabs('a'), tabs('b', 'notebook', 'c'));
  const dock = column([0.2, 0.8], tabs('notebook'), row([0.7, 0.3], left, tabs('d')));
  expect(Object.entries(describeLayout(dock, plotOf))).toEqual([
    ['a', { mode: 'split-bottom', ref: null, width: 0.7, height: 0.4 }],
    ['d', { mode: 'split-right', ref: 'a', width: 0.3, height: 0.8 }],
    ['b', { mode: 'split-bottom', ref: 'a', front: true, width: 0.7, height: 0.4 }],
    ['c', { mode: 'tab-after', ref: 'b', front: false, width: 0.7, height: 0.4 }],
  ]);
});

test('saved sizes come back, and the notebook takes the rest', () => {
  const dock = (outer: number[], inner: number[], top: number[]) =>
    row(outer, tabs('notebook'), column(inner, row(top, tabs('a'), tabs('b')), tabs('c')));
  const saved = dock([0.4, 0.6], [0.3, 0.7], [0.8, 0.2]);
  const layout = describeLayout(saved, plotOf);
  const even = [0.5, 0.5];
  expect(sizesIn(resize(dock(even, even, even), ({ id }) => layout[id]))).toEqual(sizesIn(saved));
});

const behind = (area: Area): Area => ({ ...area, currentIndex: 1 }) as Area;
const withLog = column([0.7, 0.3], tabs('notebook'), tabs('notebook-log'));

test.each<[string, Area, Area]>([
  [
    'the usual one',
    tabs('notebook'),
    column(
      [0.8, 0.2],
      row([0.45, 0.55], tabs('notebook'), column([0.4, 0.6], tabs('a'), tabs('b'))),
      tabs('c'),
    ),
  ],
  [
    'plots on each side',
    tabs('notebook'),
    row(
      [0.1, 0.2, 0.4, 0.1, 0.2],
      tabs('a'),
      tabs('b'),
      column([0.3, 0.7], tabs('c'), tabs('notebook')),
      tabs('d'),
      tabs('e'),
    ),
  ],
  ['tabs', tabs('notebook'), row([0.6, 0.4], tabs('notebook', 'a'), behind(tabs('b', 'c', 'd')))],
  ['a plot over the notebook', tabs('notebook'), behind(tabs('notebook', 'a'))],
  ['beside a notebook and a log', withLog, row([0.6, 0.4], withLog, tabs('a'))],
  ['only plots', tabs(), row([0.3, 0.7], tabs('a'), tabs('b'))],
])('a layout comes back as it was saved: %s', (_, closed, saved) => {
  const panes = new Map(measure(saved).map(([widget]) => [widget.id, widget]));
  const shape = (dock: Area | null): unknown =>
    JSON.parse(JSON.stringify(dock, (_, x: unknown) => (typeof x === 'number' ? x.toFixed(2) : x)));
  const layout = describeLayout(saved, plotOf);
  for (const dock of [closed, saved]) {
    expect(shape(applyLayout(dock, layout, plot => panes.get(plot)))).toEqual(shape(saved));
  }
});

test('sizes that leave no room do not squeeze a notebook out, and no sizes change nothing', () => {
  const dock = row([0.25, 0.25, 0.5], tabs('notebook'), tabs('notebook2'), tabs('a'));
  const greedy = resize(dock, ({ id }) => (id === 'a' ? { width: 1 } : undefined));
  expect(sizesIn(greedy)).toEqual(['notebook 0.08 1.00', 'notebook2 0.08 1.00', 'a 0.83 1.00']);
  expect(resize(dock, () => undefined)).toEqual(dock);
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
  cluster({
    name,
    connection: { address, certificate: null, key: null },
    dashboard_url: `/user/me/dashboard/${name}/`,
  });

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
  [403, /may not reach 127.0.0.1.*host_allowlist/],
  [599, /Nothing answers there/],
  [200, /not a Dask dashboard/],
])("the proxy's %d is explained, and Jupyter's token is not sent", async (status, reason) => {
  const headers = { 'Content-Type': 'text/html' };
  const { model, asked } = modelOn(() => new Response('<html>', { status, headers }));
  await expect(model.visit('127.0.0.1:8787')).rejects.toThrow(reason);
  expect(asked.mock.calls[0]?.[0].headers.has('Authorization')).toBe(false);
});

/** As a browser treats a site that sends no CORS headers. */
function withoutCors({ mode }: Request): Response {
  if (mode !== 'no-cors') {
    throw new TypeError('Failed to fetch');
  }
  return new Response();
}

test("another site's plots are its own list where that can be read, and else Dask's usual", async () => {
  const address = 'https://gateway.example/a/status?token=t';
  expect((await modelOn().model.visit(address)).plots).toHaveLength(3);

  const { model, asked } = modelOn(withoutCors);
  await model.visit(address);
  const { plots } = await model.visit(address);
  expect(plots).toContainEqual({ id: 'task-stream', path: 'individual-task-stream' });
  const url = 'https://gateway.example/a/individual-plots.json?token=t';
  expect(asked.mock.calls.map(([{ url, mode, headers }]) => [url, mode, [...headers]])).toEqual([
    [url, 'cors', []],
    [url, 'no-cors', []],
    [url, 'no-cors', []],
  ]);
});

test('a host that the proxy refuses is left to the browser, if that can reach it', async () => {
  let isUp = false;
  const { model } = modelOn(request =>
    request.url.includes('/proxy/')
      ? new Response(null, { status: 403 })
      : withoutCors(isUp ? request : new Request(request.url)),
  );
  await expect(model.visit('node7:8787')).rejects.toThrow('host_allowlist');
  isUp = true;
  expect(await model.visit('node7:8787')).toMatchObject({ root: 'http://node7:8787/' });
  isUp = false;
  await expect(model.visit('node7:8787')).rejects.toThrow('gets no answer from node7:8787');
});

test('without jupyter-server-proxy, an address that only it reaches says what to install', async () => {
  const { model } = modelOn(request =>
    request.url.startsWith('http://node7') ? withoutCors(request) : new Response('', NOT_FOUND),
  );
  for (const address of ['8787', '/proxy/8787/status']) {
    await expect(model.visit(address)).rejects.toThrow('pip install jupyter-server-proxy');
  }
  expect(await model.visit('node7:8787')).toMatchObject({ root: 'http://node7:8787/' });
});

test('a 404 from behind the proxy is not taken for a missing proxy', async () => {
  const { model } = modelOn(({ url }) =>
    url.includes('servers-info') ? Response.json({}) : new Response(null, NOT_FOUND),
  );
  await expect(model.visit('8787')).rejects.toThrow('not a Dask dashboard');
});

test('the default address is shown until a cluster is selected, and once that is deleted', async () => {
  const { model, list } = modelOn();
  model.setDefaultAddress('8787');
  await list(started('tls://one'));
  expect(model.address).toBe('8787');
  model.select({ name: 'gpu' });
  expect(model.address).toBeNull();
  await list();
  expect(model.address).toBe('8787');
});
