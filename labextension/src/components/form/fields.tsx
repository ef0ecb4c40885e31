/** A labelled input for one field of the spec, with what the server says about it. */

import * as React from 'react';

import { Field, Problem } from '../../api/types';
import { Choice } from '../../model/choices';
import { TextField, toText } from '../../model/draft';
import { FieldsModel } from '../../model/fields';
import { useServices } from '../context';
import { Messages, Select } from '../controls';

export interface FieldProps<F extends Field = TextField> {
  form: FieldsModel;
  field: F;
  label: string;
  hint?: string | null;
}

/** The field of the spec that a problem's path begins with. */
export const rootOf = ({ field }: Problem): string => field?.split('.')[0] ?? '';

export function messagesOn(
  form: FieldsModel,
  field: Field,
): { problems: Problem[]; warnings: Problem[] } {
  const isHere = (problem: Problem): boolean => rootOf(problem) === field;
  return { problems: form.problems.filter(isHere), warnings: form.warnings.filter(isHere) };
}

/** What ties an input to its label and its messages. */
interface Ties {
  id: string;
  disabled: boolean;
  'aria-invalid': boolean;
  'aria-describedby': string;
}

export function Labelled(
  props: FieldProps<Field> & { children: (ties: Ties) => React.ReactNode },
): JSX.Element {
  const { form, field, label, hint, children } = props;
  const id = React.useId();
  const messages = messagesOn(form, field);
  const ties = {
    id,
    disabled: form.isLocked(field),
    'aria-invalid': messages.problems.length > 0,
    'aria-describedby': `${id}-messages`,
  };
  return (
    <div className="dask-offload-field">
      <label htmlFor={id}>{label}</label>
      <div>
        {children(ties)}
        <Messages id={ties['aria-describedby']} {...messages} hint={hint} />
      </div>
    </div>
  );
}

export function TextInput(
  props: FieldProps & { lines?: boolean; numeric?: boolean; suggestions?: string[] },
): JSX.Element {
  const { form, field, lines, numeric, suggestions = [] } = props;
  const value = form.text(field);
  const typing = {
    value,
    placeholder: toText(form.defaults[field]),
    spellCheck: false,
    autoComplete: 'off',
    onChange: (event: { target: { value: string } }) => form.type({ [field]: event.target.value }),
  };
  return (
    <Labelled {...props}>
      {ties =>
        lines ? (
          <textarea
            {...ties}
            {...typing}
            wrap="off"
            rows={Math.min(8, value.split('\n').length + 1)}
          />
        ) : (
          <>
            <input
              {...ties}
              {...typing}
              inputMode={numeric ? 'numeric' : undefined}
              list={suggestions.length ? `${ties.id}-list` : undefined}
            />
            <datalist id={`${ties.id}-list`}>
              {suggestions.map(suggestion => (
                <option key={suggestion} value={suggestion} />
              ))}
            </datalist>
          </>
        )
      }
    </Labelled>
  );
}

/** A list whose first entry leaves the field empty, and names what is used then. */
export function ListInput(
  props: FieldProps & { choices: Choice[]; siteDefault?: string },
): JSX.Element {
  const { form, field, choices, siteDefault } = props;
  const { trans } = useServices();
  // Null is the server leaving the choice to Slurm, and undefined is not knowing yet.
  const byDefault = form.defaults[field] === null ? siteDefault : toText(form.defaults[field]);
  const label = byDefault ? trans.__('Default (%1)', byDefault) : trans.__('Default');
  return (
    <Labelled {...props}>
      {ties => (
        <Select
          {...ties}
          value={form.text(field)}
          choices={[{ value: '', label }, ...choices]}
          onChange={value => form.choose({ [field]: value })}
        />
      )}
    </Labelled>
  );
}
