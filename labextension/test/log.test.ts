import { afterEach, beforeEach, expect, test, vi } from 'vitest';

import { Api, ApiError } from '../src/api/client';
import { LogModel, LONGEST_LOG } from '../src/model/log';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const textOf = (log: LogModel) => log.terminal?.lines.join('\n');

function following() {
  const read = vi.fn<Api['log']>();
  const log = new LogModel({ log: read } as unknown as Api, 'gpu', { job: '7' });
  log.setSeen(true);
  const receive = async (text: string, start: number) => {
    read.mockResolvedValueOnce({ text, start, end: start + text.length });
    await vi.advanceTimersToNextTimerAsync();
  };
  return { log, read, receive };
}

test('a log goes on from where it ended, past a failed request', async () => {
  const { log, read, receive } = following();
  await receive('one\n', 0);
  read.mockRejectedValueOnce(new ApiError('No answer.'));
  await vi.advanceTimersToNextTimerAsync();
  expect([textOf(log), log.error]).toEqual(['one', 'No answer.']);
  await receive('two\n', 4);
  expect([textOf(log), log.error, log.truncated]).toEqual(['one\ntwo', null, false]);
  expect(read.mock.calls.map(([, , offset]) => offset)).toEqual([null, 4, 4]);
});

test('text that does not join on replaces what was there', async () => {
  const { log, receive } = following();
  await receive('one\n', 0);
  await receive('far\n', 9000);
  expect([textOf(log), log.truncated]).toEqual(['far', true]);
  await receive('anew\n', 0);
  expect([textOf(log), log.truncated]).toEqual(['anew', false]);
});

test('only the end of a huge log is kept', async () => {
  const { log, receive } = following();
  await receive('x'.repeat(LONGEST_LOG), 0);
  await receive('end', LONGEST_LOG);
  expect([textOf(log)?.length, textOf(log)?.slice(-3), log.truncated]).toEqual([
    LONGEST_LOG,
    'end',
    true,
  ]);
});

test('a log that is out of sight is not read', async () => {
  const { log, read, receive } = following();
  await receive('one\n', 0);
  log.setSeen(false);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(read).toHaveBeenCalledTimes(1);
});
