import fc from 'fast-check';
import { expect, test } from 'vitest';

import { moveTo, optionsOf, readPlaces } from '../src/editor/magics';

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
