import fc from 'fast-check';
import { expect, test } from 'vitest';

import { Flags } from '../src/editor/flags';
import { changeFlags, flagsOf, moveTo, optionsOf, readPlaces } from '../src/editor/magics';

const placeOfLast = (sources: (string | null)[]) => readPlaces(sources).pop();

function moved(above: string[], source: string, away: string | null, before = ''): string {
  const place = placeOfLast([...above, source]);
  const { start, end, text } = place ? moveTo(source, place, away, before) : expect.unreachable();
  return source.slice(0, start) + text + source.slice(end);
}

const ON = ['%offload on gpu'];

test.each<[string[], string, string | null]>([
  [[], 'x = 1', null],
  [[], '\n  %%offload "gpu"  \nx', 'gpu'],
  [[], '%%offload -i x, -o "" big\nx', 'big'],
  [[], '%%offload -o x\nx', ''],
  [[], '%%offload --gpus 2 --rank all -bo x big\nx', 'big'],
  [['%offload on --pool cpu gpu # now'], 'x', 'gpu'],
  [[], '%%time\n%%offload gpu\nx', 'gpu'],
  [[], '%%writefile a.py\n%%offload gpu', null],
  [[], 'x\n%%offload gpu', null],
  [ON, 'x', 'gpu'],
  [ON, '%%here\nx', null],
  [ON, '%%offload big\nx', 'big'],
  [ON, '%pip install x', null],
  [ON, '!python -m pip install x', null],
  [ON, 'dask_offload.create("a")', null],
  [ON, 'from dask_offload import time_left', 'gpu'],
  [['%offload on'], 'x', ''],
  [['# %offload on gpu'], 'x', null],
  [[...ON, '%offload off'], 'x', null],
  [['c = connect("gpu")', ...ON], 'c.submit(f)', null],
  [['c = sqlite3.connect("a")', ...ON], 'c.execute(q)', 'gpu'],
])('below %j, %j runs on %j', (above, source, away) => {
  expect(placeOfLast([...above, source])?.away).toBe(away);
});

test.each<[string[], string, string | null, string]>([
  [[], 'x', 'gpu', '%%offload gpu\nx'],
  [[], '', 'gpu', '%%offload gpu\n'],
  [[], '%%time\nx', 'gpu', '%%offload gpu\n%%time\nx'],
  [[], '%%time\n%%offload gpu\nx', null, '%%time\nx'],
  [[], '%%offload gpu', null, ''],
  [[], '%%offload -o "a b" gpu\nx', 'big', '%%offload big -o "a b"\nx'],
  [[], '%%here\nx', 'gpu', '%%offload gpu\nx'],
  [ON, 'x', null, '%%here\nx'],
  [ON, '%%offload big\nx', null, '%%here\nx'],
  [ON, '%%time\n%%offload big\nx', null, '%%here\n%%time\nx'],
  [ON, '%%here\nx', 'gpu', 'x'],
  [ON, 'x', 'big', '%%offload big\nx'],
])('below %j, %j goes to %j as %j', (above, source, away, result) => {
  expect(moved(above, source, away)).toBe(result);
});

test.each([[[]], [ON]])('below %j, a cell that goes home and back has its options', above => {
  const source = '%%offload gpu -o "a b" --again\nx';
  expect(moved(above, moved(above, source, null), 'gpu', optionsOf(source))).toBe(source);
});

test.each([
  ['%load_ext dask_offload', true],
  ['import os\n  %reload_ext  dask_offload ', true],
  ['# %load_ext dask_offload', false],
  ['%load_ext dask_offloader', false],
  ['%%writefile a.ipy\n%load_ext dask_offload', false],
  [null, false],
])('whether %j loads the magics', (source, isLoaded) => {
  expect(placeOfLast([source, 'x'])?.isLoaded).toBe(isLoaded);
});

test('any cell that is moved is read as being there, and moving it back restores its text', () => {
  const lines = ['', '  ', 'x = 1', '%%time', '%%bash', '# note', '%time f()', '"""', 'é 😀'];
  const cells = fc.array(fc.constantFrom(...lines)).map(all => all.join('\n'));
  fc.assert(
    fc.property(cells, fc.boolean(), (source, isOn) => {
      const [above, there, back] = isOn ? [ON, null, 'gpu'] : [[], 'gpu', null];
      const edited = moved(above, source, there);
      expect(placeOfLast([...above, edited])?.away).toBe(there);
      expect(moved(above, edited, back)).toBe(source);
    }),
    { seed: 1 },
  );
});

function flagged(above: string[], source: string, changes: Flags): string {
  const place = placeOfLast([...above, source]) ?? expect.unreachable();
  const { start, end, text } = changeFlags(source, place, changes);
  return source.slice(0, start) + text + source.slice(end);
}

const [BEHIND, IN_FRONT] = [{ '--background': true as const }, { '--background': undefined }];

test.each<[string[], string, Flags, string]>([
  [[], '%%offload gpu\nx', BEHIND, '%%offload gpu --background\nx'],
  [[], '%%time\n%%offload -o "a b"\nx', BEHIND, '%%time\n%%offload -o "a b" --background\nx'],
  [[], '%%offload -b gpu --again --later\nx', IN_FRONT, '%%offload gpu --again --later\nx'],
  [[], '%%offload --back gpu\nx', IN_FRONT, '%%offload gpu\nx'],
  [[], '%%offload gpu -bo b\nx', IN_FRONT, '%%offload gpu -o b\nx'],
  [[], '%%offload --ranks=2 gpu -b\nx', { '--ranks': 'all' }, '%%offload gpu -b --ranks all\nx'],
  [[], '%%offload --gpus 2 gpu\nx', { '--gpus': undefined }, '%%offload gpu\nx'],
  [['%offload on gpu --pool big'], 'x', BEHIND, '%%offload gpu --pool big --background\nx'],
])('below %j, %j with %j is %j', (above, source, changes, result) => {
  expect(flagged(above, source, changes)).toBe(result);
});

test('a flag that is set is read back, and the cluster and the other flags stay', () => {
  const parts = ['-b', '--again', '-i x,y', '-o "a b"', '-ob', '--pool=p', '--gpus 2', '--ra all'];
  const lines = fc.shuffledSubarray([...parts, 'gpu']).map(all => `%%offload ${all.join(' ')}\nx`);
  const changes = fc.constantFrom<Flags>(BEHIND, IN_FRONT, { '--gpus': '4' }, { '--ranks': '2' });
  fc.assert(
    fc.property(lines, changes, (source, change) => {
      const edited = flagged([], source, change);
      expect(flagsOf(edited)).toEqual({ ...flagsOf(source), ...change });
      expect(placeOfLast([edited])?.away).toBe(
        source.includes('gpu ') || source.includes('gpu\n') ? 'gpu' : '',
      );
    }),
    { seed: 1 },
  );
});
