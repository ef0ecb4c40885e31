/** Small blocks of text: notes, problems, explanations and the end of a log. */

import { closeIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { Attention, Problem } from '../api/types';
import { IconButton } from './buttons';
import { useServices } from './context';

/** Text that stands out. Only an error is read out at once by a screen reader. */
export function Note(props: {
  tone: 'info' | 'warning' | 'error';
  children: React.ReactNode;
  onDismiss?: () => void;
}): JSX.Element {
  const { tone, children, onDismiss } = props;
  const { trans } = useServices();
  return (
    <div className="dask-offload-note" data-tone={tone} role={tone === 'error' ? 'alert' : 'note'}>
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
          {message}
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
      {text}
    </p>
  );
}

/** The last lines of a log, scrolled to the end, where the cause of a failure is. */
export function LogTail({ text, label }: { text: string; label: string }): JSX.Element {
  const box = React.useRef<HTMLPreElement>(null);
  React.useLayoutEffect(() => {
    if (box.current) {
      box.current.scrollTop = box.current.scrollHeight;
    }
  }, [text]);
  return (
    <pre ref={box} className="dask-offload-code" role="group" aria-label={label} tabIndex={0}>
      {text.trimEnd()}
    </pre>
  );
}
