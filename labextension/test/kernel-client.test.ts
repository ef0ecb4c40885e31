import { expect, test } from 'vitest';

import { SelectionWatch } from '../src/editor/kernel-client';
import { cluster } from './samples';

const running = (name: string, address = 'tls://one') =>
  cluster({ name, state: 'running', connection: { address, certificate: null, key: null } });

test('a selection moves kernels once, and a reload or a poll does not', () => {
  const watch = new SelectionWatch('a');
  expect(watch.next(running('a'), 'a')).toBe('fill');
  expect(watch.next(running('a'), 'a')).toBeNull();
  expect(watch.next(running('b'), 'b')).toBe('move');
  expect(watch.next(running('b'), 'b')).toBeNull();
});

test('selecting a stopped cluster moves kernels only when it runs', () => {
  const watch = new SelectionWatch('a');
  expect(watch.next(cluster({ name: 'b', state: 'stopped' }), 'b')).toBeNull();
  expect(watch.next(cluster({ name: 'b', state: 'starting' }), 'b')).toBeNull();
  expect(watch.next(running('b'), 'b')).toBe('move');
});

test('a restart, a stand-in and turning the setting on only fill in missing clients', () => {
  const watch = new SelectionWatch(undefined);
  expect(watch.next(running('b'), undefined)).toBe('fill');
  expect(watch.next(running('b', 'tls://two'), undefined)).toBe('fill');
  expect(watch.next(running('a'), 'deleted')).toBe('fill');
  expect(watch.next(undefined, undefined)).toBeNull();
  expect(watch.next(running('a'), undefined)).toBe('fill');
});
