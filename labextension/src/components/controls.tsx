/** Inputs that know nothing of specs. */

import { caretDownEmptyIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { Problem } from '../api/types';
import { Choice } from '../model/choices';
import { joinFacts } from '../model/format';
import { Words } from './words';

/** What is said under an input. A hint gives way to a problem. */
export function Messages(props: {
  id: string;
  problems: Problem[];
  warnings?: Problem[];
  hint?: string | null;
}): JSX.Element {
  const { id, problems, warnings = [], hint } = props;
  const lines = (items: Problem[], tone: string): JSX.Element[] =>
    items.map(({ field, message }, index) => {
      // Of `env.PATH`, the label says `env` and this says which entry.
      const entry = field?.match(/^(?:env|resources)\.(.+)/)?.[1];
      return (
        <p key={index} data-tone={tone}>
          {entry && <code>{entry}: </code>}
          <Words text={message} />
        </p>
      );
    });
  return (
    <div id={id} className="dask-offload-messages">
      <div aria-live="polite">
        {lines(problems, 'error')}
        {lines(warnings, 'warning')}
      </div>
      {hint && !problems.length && (
        <p className="dask-offload-muted">
          <Words text={hint} />
        </p>
      )}
    </div>
  );
}

interface ListProps {
  value: string;
  choices: Choice[];
  disabled?: boolean;
  onChange: (value: string) => void;
}

export function Radios(props: ListProps & { label: string; describedBy?: string }): JSX.Element {
  const { label, describedBy, value, choices, disabled, onChange } = props;
  const group = React.useId();
  return (
    <div
      className="dask-offload-radios"
      role="radiogroup"
      aria-label={label}
      aria-describedby={describedBy}
    >
      {choices.map(choice => (
        <label key={choice.value}>
          <input
            type="radio"
            name={group}
            checked={choice.value === value}
            disabled={disabled || choice.disabled}
            onChange={() => onChange(choice.value)}
          />
          {choice.label}
        </label>
      ))}
    </div>
  );
}

export function Select(props: ListProps & React.AriaAttributes & { id: string }): JSX.Element {
  const { value, choices, onChange, ...rest } = props;
  // A remembered or pasted value that the site does not list must stay in sight.
  const isListed = choices.some(choice => choice.value === value);
  const shown: Choice[] = isListed ? choices : [...choices, { value, label: value }];
  return (
    <div className="dask-offload-select">
      <select {...rest} value={value} onChange={event => onChange(event.target.value)}>
        {shown.map(choice => (
          <option key={choice.value} value={choice.value} disabled={choice.disabled}>
            {joinFacts(choice.label, choice.detail)}
          </option>
        ))}
      </select>
      <caretDownEmptyIcon.react tag="span" width="16px" height="16px" />
    </div>
  );
}
