/** The widget that shows a log. */

import { TranslationBundle } from '@jupyterlab/translation';
import { textEditorIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { LogModel } from '../model/log';
import { Followed, TerminalLines } from './terminal';
import { WatchedWidget } from './watched';

function labelOf(
  { cluster, source: { job, run, rank } }: LogModel,
  trans: TranslationBundle,
): string {
  if (rank) {
    return trans.__('%1: run %2, rank %3 log', cluster, run, rank);
  }
  if (run) {
    return trans.__('%1: run %2 log', cluster, run);
  }
  return job ? trans.__('%1: job %2 log', cluster, job) : trans.__('%1: scheduler log', cluster);
}

/** A log that follows its end, unless the reader has scrolled up. */
export class LogView extends WatchedWidget {
  constructor(
    private readonly log: LogModel,
    private readonly trans: TranslationBundle,
  ) {
    super();
    this.addClass('dask-offload-log');
    this.title.icon = textEditorIcon;
    this.title.label = labelOf(log, trans);
    log.changed.connect(() => this.update());
  }

  override dispose(): void {
    this.log.dispose();
    super.dispose();
  }

  protected render(): JSX.Element {
    const { log, trans } = this;
    const lines = log.terminal?.lines;
    const remark =
      log.error ??
      (lines?.length === 0 ? trans.__('The log is empty so far.') : null) ??
      (log.truncated ? trans.__('This is the end of a longer log.') : null);
    return (
      <>
        {remark && <p role="status">{remark}</p>}
        <Followed role="log" aria-label={this.title.label}>
          <TerminalLines lines={lines ?? []} first={log.terminal?.dropped} />
        </Followed>
      </>
    );
  }

  protected onSeenChanged(seen: boolean): void {
    this.log.setSeen(seen);
  }

  protected override onActivateRequest(): void {
    this.node.querySelector<HTMLElement>('[role=log]')?.focus();
  }
}
