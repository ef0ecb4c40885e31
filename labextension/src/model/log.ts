/** The state behind a log view. */

import { Api, LogSource, messageOf } from '../api/client';
import { ViewedModel } from './polled';
import { Terminal } from './terminal';

/** The most characters that are kept, so that a chatty job cannot slow the page. */
export const LONGEST_LOG = 500_000;

/** Follows the log of a job, a run or the scheduler. */
export class LogModel extends ViewedModel {
  /** Null until the server first answers. */
  terminal: Terminal | null = null;
  /** Whether the log has earlier text than `terminal`. */
  truncated = false;
  error: string | null = null;

  private offset: number | null = null;

  constructor(
    private readonly api: Api,
    readonly cluster: string,
    readonly source: LogSource,
  ) {
    super(`log:${cluster}`, 1500);
  }

  protected async refresh(): Promise<void> {
    const asked = this.offset;
    try {
      const log = await this.api.log(this.cluster, this.source, asked);
      if (asked !== this.offset) {
        return; // Hiding and showing the log overlapped two requests for the same text.
      }
      const continues = log.start === asked;
      if (continues && !log.text && this.error === null) {
        return;
      }
      this.terminal = ((continues && this.terminal) || new Terminal(LONGEST_LOG)).write(log.text);
      this.truncated = (continues ? this.truncated : log.start > 0) || this.terminal.isCut;
      this.offset = log.end;
      this.error = null;
    } catch (error) {
      this.error = messageOf(error);
    }
    this.changedSignal.emit();
  }
}
