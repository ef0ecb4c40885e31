/** The widget that shows a log. */

import { TranslationBundle } from '@jupyterlab/translation';
import { textEditorIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { LogModel } from '../model/log';
import { WatchedWidget } from './watched';

function labelOf({ cluster, source: { job, run } }: LogModel, trans: TranslationBundle): string {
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
    const remark =
      log.error ??
      (log.text === '' ? trans.__('The log is empty so far.') : null) ??
      (log.truncated ? trans.__('This is the end of a longer log.') : null);
    return (
      <>
        {remark && <p role="status">{remark}</p>}
        <FollowedText text={log.text ?? ''} label={this.title.label} />
      </>
    );
  }

  protected onSeenChanged(seen: boolean): void {
    this.log.setSeen(seen);
  }

  protected override onActivateRequest(): void {
    this.node.querySelector('pre')?.focus();
  }
}

function FollowedText({ text, label }: { text: string; label: string }): JSX.Element {
  const box = React.useRef<HTMLPreElement>(null);
  const follows = React.useRef(true);
  const shown = React.useRef('');

  React.useLayoutEffect(() => {
    const pre = box.current;
    if (!pre) {
      return;
    }
    // Appending, where React would replace the text, keeps what the reader has selected.
    if (text.startsWith(shown.current)) {
      pre.append(text.slice(shown.current.length));
    } else {
      pre.textContent = text;
    }
    shown.current = text;
    if (follows.current) {
      pre.scrollTop = pre.scrollHeight;
    }
  }, [text]);

  const onScroll = ({ currentTarget: pre }: React.UIEvent): void => {
    follows.current = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 20;
  };

  return <pre ref={box} role="log" aria-label={label} tabIndex={0} onScroll={onScroll} />;
}
