/** Small blocks of text: notes, problems, explanations and the end of a log. */

import { closeIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { Attention, Problem } from '../api/types';
import { Terminal } from '../model/terminal';
import { IconButton } from './buttons';
import { useServices } from './context';
import { Followed, TerminalLines } from './terminal';
import { Words } from './words';

/** Text that stands out. A screen reader reads an error out at once, unless it `isQuiet`. */
export function Note(props: {
  tone: 'info' | 'warning' | 'error';
  isQuiet?: boolean;
  children: React.ReactNode;
  onDismiss?: () => void;
}): JSX.Element {
  const { tone, isQuiet, children, onDismiss } = props;
  const { trans } = useServices();
  return (
    <div
      className="dask-offload-note"
      data-tone={tone}
      role={tone === 'error' && !isQuiet ? 'alert' : 'note'}
    >
      <div>{children}</div>
      {onDismiss && <IconButton icon={closeIcon} label={trans.__('Dismiss')} onClick={onDismiss} />}
    </div>
  );
}

/** Problems that are shown away from their fields, and so must name them. */
export function ProblemList({ problems }: { problems: Problem[] }): JSX.Element {
  return (
    <>
      {problems.map(({ field, message }, index) => (
        <p key={index}>
          {field && <code>{field}: </code>}
          <Words text={message} />
        </p>
      ))}
    </>
  );
}

/** A sentence from the server, headed by who must act where somebody must. */
export function Explanation(props: { attention: Attention; text: string }): JSX.Element | null {
  const { attention, text } = props;
  const { trans } = useServices();
  if (!text) {
    return null;
  }
  return (
    <p className="dask-offload-explanation">
      {attention === 'user' && <strong>{trans.__('You need to act.')} </strong>}
      {attention === 'site' && <strong>{trans.__("The site's staff need to act.")} </strong>}
      <Words text={text} />
    </p>
  );
}

/** The last lines of a log, scrolled to the end, where the cause of a failure is. */
export function LogTail({ text, label }: { text: string; label: string }): JSX.Element {
  const lines = React.useMemo(() => new Terminal().write(text).lines, [text]);
  return (
    <Followed className="dask-offload-code dask-offload-tail" role="group" aria-label={label}>
      <TerminalLines lines={lines} />
    </Followed>
  );
}
