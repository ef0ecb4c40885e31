import fc from 'fast-check';
import { expect, test } from 'vitest';

import { Terminal } from '../src/model/terminal';

const shown = (text: string) => new Terminal().write(text).lines;
const red = (text: string) => `\x1b[31m${text}\x1b[0m`;

test.each([
  ['a bar', '\r 10%|#  \r100%|###\ndone\n', ['100%|###', 'done']],
  ['Windows line ends', 'one\r\ntwo\r\n', ['one', 'two']],
  ['a shorter redraw', 'loading...\rok', ['okading...']],
  ['an erased line', 'loading...\r\x1b[Kok\nnext\x1b[2K\rlast', ['ok', 'last']],
  ['backspaces', '1/9\b\b\b2/9', ['2/9']],
  ['nested bars', '\rout 0\n\rin 0\x1b[A\n\rin 1\x1b[A\n\r    \x1b[A\rout 1\n', ['out 1']],
  ['colours, which take no columns', `${red('abc')}de\rx`, [`x${red('bc')}de`]],
  ['a colour over two lines', red('a\nb'), [red('a'), red('b')]],
  ['codes that draw nothing', '\x1b[?25l\x1b]0;title\x07a\x1b(B\x07b\x1b[?25h', ['ab']],
  ['an empty line', 'a\n\nb', ['a', '', 'b']],
])('%s is shown as by a terminal', (_, text, lines) => {
  expect(shown(text)).toEqual(lines);
});

test('it makes no difference where a log is cut into answers', () => {
  const pieces = [
    'ab',
    ' ',
    '\n',
    '\r',
    '\b',
    '\x1b[A',
    '\x1b[K',
    '\x1b[1;31m',
    '\x1b[0m',
    '\x1b]0;t\x07',
  ];
  const logs = fc.array(fc.constantFrom(...pieces), { maxLength: 30 }).map(all => all.join(''));
  fc.assert(
    fc.property(logs, fc.nat(60), (text, cut) => {
      const inTwo = new Terminal().write(text.slice(0, cut)).write(text.slice(cut));
      expect(inTwo.lines).toEqual(shown(text));
    }),
    { seed: 1, numRuns: 300 },
  );
});

test('redraws use up no room, and the oldest lines make way', () => {
  const terminal = new Terminal(12).write('first\n' + '\r12345'.repeat(1000));
  expect([terminal.lines, terminal.isCut]).toEqual([['first', '12345'], false]);
  terminal.write('\nlast');
  expect([terminal.lines, terminal.dropped]).toEqual([['12345', 'last'], 1]);
});
