import { expect, test } from 'vitest';

import { accountChoices, bounds, Choice, gpuChoices, partitionChoices } from '../src/model/choices';
import { qosChoices, Wanted, whyUnlisted } from '../src/model/choices';
import { site, trans } from './samples';

const { slurm } = site();

function wanted(changes: Partial<Wanted>): Wanted {
  return {
    gpus: changes.gpuType ? 1 : 0,
    gpuType: '',
    partition: '',
    qos: '',
    account: '',
    ...changes,
  };
}

const obstacles = (choices: Choice[]) =>
  Object.fromEntries(choices.filter(c => c.disabled).map(c => [c.value, c.detail]));

test('GPU types count only what the user can reach', () => {
  expect(gpuChoices(slurm, wanted({ partition: 'cpu' }), trans)).toMatchObject([
    { value: 'a100', detail: '1 of 2 free', disabled: false },
    { value: '3g.20gb', detail: '4 of 4 free', disabled: false },
    { value: 'h100', detail: 'only in private, which you cannot use', disabled: true },
  ]);
});

test.each([
  [{}, {}],
  [{ gpus: 1 }, { cpu: 'has no GPUs' }],
  [{ gpuType: 'A100' }, { cpu: 'has no A100' }],
  [
    { gpuType: 'a100', gpus: 3 },
    { cpu: 'has no a100', big: 'at most 2 such GPUs per job' },
  ],
])('asking for %j disables the partitions %j', (asked, expected) => {
  expect(obstacles(partitionChoices(slurm, wanted(asked), trans))).toEqual({
    private: 'It is for others.',
    ...expected,
  });
});

test.each([
  [{}, { single: 'not accepted in cpu' }],
  [{ partition: 'big' }, {}],
  [{ partition: 'big', gpus: 2 }, { single: 'allows only 1 GPU' }],
  [{ account: 'class' }, { short: 'not granted to account class', single: 'not accepted in cpu' }],
])('asking for %j disables the QoS %j', (asked, expected) => {
  expect(obstacles(qosChoices(slurm, wanted(asked), trans))).toEqual(expected);
});

test('a partition disables the accounts that it bars', () => {
  expect(obstacles(accountChoices(slurm, wanted({ partition: 'big' }), trans))).toEqual({
    class: 'not accepted in big',
  });
});

test('each size is bounded by the tighter of the QoS and the nodes that have the GPU', () => {
  const limits = (qos: string) =>
    bounds(slurm, wanted({ partition: 'big', gpuType: '3g.20gb', qos }), trans);
  expect(limits('')).toEqual({
    walltime: 'Up to 1 d in big',
    cores: 'Up to 32 in big',
    memory: 'Up to 200 GiB in big',
  });
  expect(limits('short').walltime).toBe('Up to 30 min in short');
  expect(limits('single').cores).toBe('Up to 16 in single');
  expect(bounds(slurm, wanted({}), trans).walltime).toBeUndefined();
});

test('hidden nodes make the GPU free text, and rule out no partition', () => {
  const hidden = { ...slurm, unknown: { nodes: 'Access denied.' } };
  expect(whyUnlisted(hidden, 'gpu_type')).toBe('Access denied.');
  expect(whyUnlisted(hidden, 'partition')).toBeNull();
  expect(obstacles(partitionChoices(hidden, wanted({ gpuType: 'v100' }), trans))).toEqual({
    private: 'It is for others.',
  });
});
