import { afterEach, beforeEach, expect, test, vi } from 'vitest';

import { Api, ApiError } from '../src/api/client';
import { Check, Cluster, Spec } from '../src/api/types';
import { ClusterModel } from '../src/model/clusters';
import { ANY_GPU, NO_GPU } from '../src/model/fields';
import { FormModel } from '../src/model/form';
import { followers } from '../src/model/profiles';
import { check, cluster, resolved, site, trans } from './samples';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const settle = () => vi.advanceTimersByTimeAsync(1000);

async function opened(spec: Partial<Spec> = {}, editing?: Cluster) {
  const api = {
    clusters: () => Promise.resolve(editing ? [editing] : []),
    site: () => Promise.resolve(site()),
    check: vi.fn<Api['check']>(() => Promise.resolve(check())),
    create: vi.fn<Api['create']>(),
    change: vi.fn<Api['change']>(() => Promise.resolve(cluster())),
    saveProfile: vi.fn<Api['saveProfile']>(name =>
      Promise.resolve({ name, source: 'user', spec: {} }),
    ),
    importJobqueue: () => Promise.resolve({ spec: { cores: 8 }, warnings: [] }),
    deleteProfile: () => Promise.resolve(),
  };
  const model = new ClusterModel(api as unknown as Api);
  await model.reload();
  const form = new FormModel(model, trans, { name: 'gpu', kind: 'slurm', ...spec }, editing?.name);
  await settle();
  api.check.mockClear();
  return { api, form, model };
}

test('typing never asks Slurm; leaving a changed field asks once', async () => {
  const { api, form } = await opened();
  form.finishTyping();
  for (const memory of ['1', '12', '128', '128g']) {
    form.type({ memory });
    await vi.advanceTimersByTimeAsync(100);
  }
  await settle();
  for (let leaves = 0; leaves < 2; leaves++) {
    form.finishTyping();
    await settle();
  }
  expect(api.check.mock.calls.map(([spec, askSlurm]) => [spec.memory, askSlurm])).toEqual([
    ['128g', false],
    ['128g', true],
  ]);
});

test('a late check does not replace a refusal, and what was typed stays', async () => {
  const { api, form } = await opened();
  let answer = (late: Check): unknown => late;
  api.check.mockReturnValueOnce(new Promise(resolve => (answer = resolve)));
  form.type({ name: 'taken' });
  await settle();
  const problems = [{ field: 'name', message: 'It is taken.' }];
  api.create.mockRejectedValue(new ApiError('No.', 409, problems));
  expect(await form.submit()).toBeNull();
  answer(check());
  form.finishTyping();
  await settle();
  expect([form.problems, form.text('name'), form.failures]).toEqual([problems, 'taken', 1]);
});

test("a value of the user's is never taken for the default", async () => {
  const { api, form } = await opened();
  api.check.mockResolvedValue(check({ resolved: resolved({ cores: 8, walltime: '30 min' }) }));
  form.type({ cores: '8' });
  await settle();
  expect([form.defaults.cores, form.defaults.walltime]).toEqual([undefined, '30 min']);
});

test('choosing a GPU lets go of a partition only if it lacks that GPU', async () => {
  const { form } = await opened({ partition: 'cpu' });
  form.chooseGpu('a100');
  expect(form.spec).toEqual({ name: 'gpu', kind: 'slurm', gpu_type: 'a100' });
  form.choose({ partition: 'big' });
  form.chooseGpu(ANY_GPU);
  expect(form.spec).toEqual({ name: 'gpu', kind: 'slurm', gpus: 1, partition: 'big' });
  form.type({ gpus: '' });
  expect(form.gpu).toBe(ANY_GPU);
  form.chooseGpu(NO_GPU);
  expect([form.gpu, form.spec.gpus]).toEqual([NO_GPU, 0]);
});

test('what is for Slurm is not sent for this machine, and is back after switching back', async () => {
  const forSlurm = { gpu_type: 'a100', gpus: 2, walltime: '10m', partition: 'big' };
  const { form } = await opened({ cores: 2, ...forSlurm });
  form.chooseKind('local');
  expect(form.spec).toEqual({ name: 'gpu', kind: 'local', cores: 2 });
  form.chooseKind('slurm');
  expect(form.spec).toEqual({ name: 'gpu', kind: 'slurm', cores: 2, ...forSlurm });
});

test('a profile is taken whole, and None brings back what the form held', async () => {
  const last = { gpu_type: 'a100', gpus: 2, partition: 'big', qos: 'single', kernel: 'python3' };
  const { form } = await opened(last);
  form.type({ name: 'mine', walltime: '9h' });
  form.chooseProfile('Boxed');
  expect(form.spec).toEqual({ name: 'mine', kind: 'slurm', profile: 'Boxed' });
  expect(form.wanted).toMatchObject({ gpus: 0, gpuType: '', partition: '' });
  form.chooseProfile('');
  expect(form.spec).toEqual({ name: 'mine', kind: 'slurm', walltime: '9h', ...last });
  form.chooseProfile('Medium');
  expect(form.spec).toEqual({ name: 'mine', kind: 'slurm', profile: 'Medium', kernel: 'python3' });
});

test("a profile's values can be edited, and only those that differ are sent", async () => {
  const { form } = await opened({ profile: 'medium' });
  expect([form.text('cores'), form.gpu]).toEqual(['12', '3g.20gb']);
  form.type({ cores: '3' });
  expect(form.spec).toEqual({ name: 'gpu', kind: 'slurm', profile: 'medium', cores: 3 });
  form.type({ cores: '12' });
  expect(form.spec).toEqual({ name: 'gpu', kind: 'slurm', profile: 'medium' });
});

test.each<[string, (form: FormModel) => void, object]>([
  ['emptied', form => form.type({ cores: '' }), { gpu_type: '3g.20gb' }],
  ['any GPU', form => form.chooseGpu(ANY_GPU), { cores: 12, gpus: 1 }],
  ['no GPU', form => form.chooseGpu(NO_GPU), { profile: 'Medium', gpus: 0 }],
  ['this machine', form => form.chooseKind('local'), { kind: 'local', cores: 12 }],
])("a profile's value that the form no longer shows is not used: %s", async (_, change, spec) => {
  const { form } = await opened({ profile: 'Medium' });
  change(form);
  expect(form.spec).toEqual({ name: 'gpu', kind: 'slurm', ...spec });
});

test('no value is shown for a default until it is known', async () => {
  const { api, form, model } = await opened({}, cluster());
  api.check.mockReturnValue(new Promise(() => undefined));
  const edit = new FormModel(model, trans, { name: 'gpu', kind: 'slurm' }, 'gpu');
  expect(edit.scaling).toMatchObject({ mode: 'adaptive', maximum: '1' });
  form.chooseProfile('Boxed');
  expect([form.scaling, form.gpu, form.isOn('keep_running')]).toEqual([null, '', null]);
});

test("a profile is saved though the cluster's name is taken, and its own name's fault is told apart", async () => {
  const { api, model } = await opened({}, cluster());
  const form = new FormModel(model, trans, { name: 'gpu', kind: 'slurm' });
  expect(await form.saveProfile('Mine')).toEqual([]);
  expect(api.saveProfile).toHaveBeenCalledOnce();
  form.type({ name: 'free' });
  const [ofName, ofCores] = ['name', 'cores'].map(field => [{ field, message: 'No.' }]);
  api.saveProfile.mockRejectedValueOnce(new ApiError('No.', 422, ofName));
  expect([await form.saveProfile('x'), form.problems]).toEqual([ofName, []]);
  api.saveProfile.mockRejectedValueOnce(new ApiError('No.', 422, ofCores));
  expect([await form.saveProfile('x'), form.problems]).toEqual([[], ofCores]);
});

test('a cluster follows the profile that the server takes its name for', () => {
  const kept_profiles = [{ name: 'BOXED', spec: {}, clusters: ['c', 'e'] }];
  const clusters = Object.entries({
    a: 'Boxed',
    b: 'boxed',
    c: 'boxed',
    d: undefined,
    e: 'Boxed',
  }).map(([name, profile]) => cluster({ name, spec: { name, profile } }));
  const of = (name: string) => followers({ ...site(), kept_profiles }, clusters, name);
  expect([of('Boxed'), of('BOXED'), of('New')]).toEqual([['a', 'b', 'e'], ['c'], []]);
});

test('a profile for Slurm leaves behind the walltime that was typed for this machine', async () => {
  const { form } = await opened({ kind: 'local', walltime: '1m' });
  form.chooseProfile('Medium');
  expect(form.spec).toEqual({ name: 'gpu', kind: 'slurm', profile: 'Medium' });
});

test('a profile that is saved from another holds the values of both', async () => {
  const { api, form } = await opened({ profile: 'Medium', gpus: 0 });
  await form.saveProfile('Mine');
  expect(api.saveProfile.mock.calls).toEqual([['Mine', { kind: 'slurm', cores: 12, gpus: 0 }]]);
});

test('the values of a deleted profile stay in the form', async () => {
  const { form } = await opened({ profile: 'Boxed', kernel: 'python3' });
  await form.deleteProfile();
  expect(form.spec).toEqual({ name: 'gpu', kind: 'slurm', memory: '8G', kernel: 'python3' });
});

test('a running cluster offers only its live fields, and is sent only what changed', async () => {
  const { api, form } = await opened({ cores: 2 }, cluster());
  expect((['name', 'cores', 'stop_after'] as const).map(f => form.isLocked(f))).toEqual([
    true,
    true,
    false,
  ]);
  form.type({ stop_after: 'never' });
  await form.submit();
  expect(api.change.mock.calls).toEqual([['gpu', { stop_after: 'never' }]]);
});

test('a pool is added, edited on its own, renamed and removed without a trace', async () => {
  const { api, form } = await opened({ gpu_type: 'a100', cores: 4 });
  const before = form.spec;
  form.addPool();
  form.pools[0]?.type({ cores: '16', name: 'load' });
  form.addPool();
  form.pools[1]?.chooseGpu('3g.20gb');
  expect(form.spec).toEqual({
    ...before,
    pools: { load: { cores: 16 }, cpu: { gpu_type: '3g.20gb' } },
  });
  expect(form.pools.map(pool => pool.gpu)).toEqual([NO_GPU, '3g.20gb']);

  const load = resolved({ cores: 16, walltime: '30 min' });
  const problems = [{ field: 'pools.load.memory', message: 'Too much.' }];
  api.check.mockResolvedValue(check({ problems, resolved: resolved({ pools: { load } }) }));
  await settle();
  expect(form.pools.map(pool => pool.problems)).toEqual([
    [{ ...problems[0], field: 'memory' }],
    [],
  ]);
  expect(form.pools[0]?.defaults).toMatchObject({ walltime: '30 min' });
  expect(form.pools[0]?.defaults.cores).toBeUndefined();

  form.pools[1]?.type({ name: 'LOAD' });
  expect(form.pools[1]?.problems).toMatchObject([{ field: 'name' }]);
  expect(await form.submit()).toBeNull();
  form.pools.forEach(pool => pool.remove());
  expect(form.spec).toEqual(before);
});

test("a pool's choices for Slurm are left out on this machine, and its removal is sent", async () => {
  const spec = { pools: { cpu: { cores: 8, partition: 'cpu' } } };
  const { api, form } = await opened(spec, cluster({ state: 'stopped' }));
  form.chooseKind('local');
  expect(form.spec.pools).toEqual({ cpu: { cores: 8 } });
  form.chooseKind('slurm');
  form.pools[0]?.remove();
  await form.submit();
  expect(api.change).toHaveBeenCalledWith('gpu', { pools: {} });
});

test('pasted code counts as a change, before and after it has filled the form', async () => {
  const { form } = await opened();
  form.showImport(true);
  expect(form.hasChanges).toBe(false);
  form.pasted = 'SLURMCluster(cores=8)';
  expect(form.hasChanges).toBe(true);
  await form.importCode(form.pasted);
  expect([form.isImporting, form.hasChanges]).toEqual([false, true]);
});
