import { expect, test } from 'vitest';

import { Cluster, MessagePart } from '../src/api/types';
import { gistOf, glance, isHeldUp, sentenceOf } from '../src/model/glance';
import { cluster, job, resolved, trans } from './samples';

const NOW = Date.parse('2030-01-01T00:00:00Z');
const A100 = resolved({ gpus: 1, gpu_type: 'a100', cores: 4, memory: '1.5 GiB', walltime: '1 h' });
const NONE = resolved({ scaling: { mode: 'fixed', jobs: 0 } });
const runs = job({ seconds_left: 1800 });
const waits = job({ state: 'pending' });

test.each<[Partial<Cluster>, string, string]>([
  [{ jobs: [job({ state: 'ended' })] }, 'No job', 'Next job: 1 × a100'],
  [{ resolved: resolved({ cores: 8 }) }, 'No job', 'Next job: 8 cores'],
  [
    { stored: { results: 1, variables: 0, bytes: 2048 } },
    'No job · 2 KiB stored',
    'Next job: 1 × a100',
  ],
  [{ jobs: [waits, waits] }, 'Waiting for 2 × a100', 'In the queue'],
  [
    { jobs: [{ ...waits, estimated_start: '2030-01-01T02:00:00Z' }] },
    'Waiting for 1 × a100',
    'Starts in about 2 h',
  ],
  [{ jobs: [runs] }, '1 × a100 · 4 cores · 1.5 GiB', '30 min left'],
  [{ jobs: [runs, job({ seconds_left: 60 })] }, '2 × a100 · 8 cores · 3 GiB', '1 min left'],
  [{ jobs: [job(), waits] }, '1 × a100 · 1 job waits', 'No time limit'],
  [{ jobs: [job({ state: 'starting' })] }, '1 × a100 · 4 cores · 1.5 GiB', 'Starting'],
  [{ jobs: [job({ state: 'draining' })] }, '1 × a100 · 4 cores · 1.5 GiB', 'Being given back'],
  [{ jobs: [runs], state: 'stopping' }, '1 × a100 · 4 cores · 1.5 GiB', 'Being given back'],
  [{ resolved: NONE }, 'No job', 'Scaled to no jobs'],
  [{ resolved: { ...A100, pools: { cpu: NONE } } }, 'No job', 'Next job: 1 × a100'],
])('a card says what it holds, and for how long: %#', (changes, holds, time) => {
  expect(glance(cluster({ resolved: A100, ...changes }), NOW, trans)).toMatchObject({
    holds,
    time,
  });
});

test("a card's sentence leaves out the count of jobs and the log's last line", () => {
  const part = (text: string, code: MessagePart['code'] = null) => ({ text, code, job: null });
  const message_parts = [
    part('1 running, 1 waiting.'),
    part('Job 7: It failed.'),
    part('The log ends: oops', 'log_line'),
  ];
  expect(sentenceOf(cluster({ message_parts }))).toBe('Job 7: It failed.');
});

test('a wait is worth a sentence only while it keeps the cluster from working', () => {
  const of = (...jobs: (typeof runs)[]) => isHeldUp(cluster({ attention: 'wait', jobs }));
  expect([of(waits), of(), of(runs, waits), of(job({ state: 'starting' }))]).toEqual([
    true,
    true,
    false,
    false,
  ]);
});

test('a dismissed warning stays so as its time runs', () => {
  const gists = ['1 h 5 min', '59 min', '30 s'].map(time => gistOf(`It stops in ${time}.`));
  expect(new Set(gists).size).toBe(1);
  expect(gistOf('It ends in 1 h.')).not.toBe(gists[0]);
});
