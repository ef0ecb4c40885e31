/** A part of the form that unfolds. */

import * as React from 'react';

import { FieldsModel } from '../../model/fields';
import { rootOf } from './fields';

/** `summary` says what its `fields` come to, so that nothing is asked for unseen. */
export function Section(props: {
  form: FieldsModel;
  title: string;
  summary?: string;
  fields?: string[];
  startsOpen?: boolean;
  children: React.ReactNode;
}): JSX.Element {
  const { form, title, summary, fields = [], startsOpen, children } = props;
  const section = React.useRef<HTMLDetailsElement>(null);
  const hasMessages = [...form.problems, ...form.warnings].some(p => fields.includes(rootOf(p)));
  // While a cluster runs, these are all that the form is for.
  const isWhatChanges = form.isLive && fields.includes('scaling');

  React.useLayoutEffect(() => {
    if (startsOpen && section.current) {
      section.current.open = true;
    }
  }, [startsOpen]);

  // It opens for a message, and only the user closes it.
  React.useLayoutEffect(() => {
    if ((hasMessages || isWhatChanges) && section.current) {
      section.current.open = true;
    }
  }, [hasMessages, isWhatChanges, form.failures]);

  return (
    <details ref={section} className="dask-offload-section">
      <summary>
        <span>{title}</span>{' '}
        <span className="dask-offload-muted dask-offload-line" title={summary}>
          {summary}
        </span>
      </summary>
      {children}
    </details>
  );
}
