import fc from 'fast-check';
import { expect, test } from 'vitest';

import { place } from '../src/editor/placement';

function inserted(source: string, cursor: number) {
  const { offset, text } = place(source, cursor, 'ONE\nTWO\n');
  return source.slice(0, offset) + text + source.slice(offset);
}

test.each([
  ['|', 'ONE\nTWO'],
  ['a|', 'a\nONE\nTWO'],
  ['|a', 'ONE\nTWO\na'],
  ['|\na', 'ONE\nTWO\na'],
  ['a\n|\nb', 'a\nONE\nTWO\nb'],
  ['f(|x)\nb', 'f(x)\nONE\nTWO\nb'],
  ['f(\n  a,|\n  b)\nc', 'f(\n  a,\n  b)\nONE\nTWO\nc'],
  ['if a:\n  x = [\n|\n  ]', 'if a:\n  x = [\n\n  ]\n  ONE\n  TWO'],
  ['a\nf(1,\n  |', 'a\nONE\nTWO\nf(1,\n  '],
  ['s = """(\n|"""\nb', 's = """(\n"""\nONE\nTWO\nb'],
  ['s = """a|\nb', 'ONE\nTWO\ns = """a\nb'],
  ['s = "(" # [|\nb', 's = "(" # [\nONE\nTWO\nb'],
  ['a = 1 +| \\\n  2', 'a = 1 + \\\n  2\nONE\nTWO'],
  ['!echo (|\nb', '!echo (\nONE\nTWO\nb'],
  ['|%%time\nb', '%%time\nONE\nTWO\nb'],
  ['for a in b:|\n  c', 'for a in b:\n  ONE\n  TWO\n  c'],
  ['if a: b\n|else:', 'if a: b\nelse:\n    ONE\n    TWO'],
  ['@a\n|def f(): ...', 'ONE\nTWO\n@a\ndef f(): ...'],
  ['if a:\n  |', 'if a:\n  ONE\n  TWO'],
  ['if a:\n  |b', 'if a:\n  ONE\n  TWO\n  b'],
])('with the cursor as in %j the cell becomes %j', (marked, expected) => {
  expect(inserted(marked.replace('|', ''), marked.indexOf('|'))).toBe(expected);
});

test('every line that was there stays whole and in order', () => {
  const source = fc.string({ unit: fc.constantFrom('a', ' ', '\t', '\n', ...'()"\\#:@%') });
  const written = (text: string) => text.split('\n').filter(line => line.includes('a'));
  const keepsLines = (text: string, cursor: number) => {
    const result = inserted(text, cursor % (text.length + 1));
    expect(written(result)).toEqual(written(text));
    expect(result).toMatch(/^([ \t]*)ONE\n\1TWO$/m);
  };
  fc.assert(fc.property(source, fc.nat(), keepsLines), { seed: 1 });
});
