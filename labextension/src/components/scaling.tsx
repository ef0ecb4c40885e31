/** The inputs that set a cluster's number of jobs. */

import { ReadonlyJSONObject } from '@lumino/coreutils';
import * as React from 'react';

import { Problem, Resolved, Scaling } from '../api/types';
import { CommandIDs } from '../commands/ids';
import { fromScalingDraft, ScalingDraft, toScalingDraft } from '../model/draft';
import { MAIN, poolsOf } from '../model/pools';
import { Button } from './buttons';
import { useServices } from './context';
import { Messages, Radios, Select } from './controls';

const FIRST_COUNTS: ScalingDraft = { mode: 'fixed', jobs: '1', minimum: '0', maximum: '1' };

/** The mode and the counts, in the form and on a card alike. With no `value`, none is chosen. */
export function ScalingInputs(props: {
  value: ScalingDraft | null;
  problems: Problem[];
  warnings?: Problem[];
  onChange: (value: ScalingDraft) => void;
}): JSX.Element {
  const { problems, warnings, onChange } = props;
  const [value, mode] = [props.value ?? FIRST_COUNTS, props.value?.mode ?? ''];
  const { trans } = useServices();
  const id = React.useId();
  const count = (key: 'jobs' | 'minimum' | 'maximum', label: string): JSX.Element => (
    <label className="dask-offload-count">
      {label}
      <input
        inputMode="numeric"
        autoComplete="off"
        value={value[key]}
        aria-invalid={problems.some(({ field }) =>
          [key, 'scaling'].some(end => field?.endsWith(end)),
        )}
        aria-describedby={id}
        onChange={event => onChange({ ...value, [key]: event.target.value })}
      />
    </label>
  );
  return (
    <>
      <Radios
        label={trans.__('Scaling')}
        value={mode}
        choices={[
          { value: 'adaptive', label: trans.__('On demand') },
          { value: 'fixed', label: trans.__('Fixed') },
        ]}
        onChange={mode => onChange({ ...value, mode: mode as Scaling['mode'] })}
      />
      <div className="dask-offload-row">
        {mode === 'fixed' && count('jobs', trans.__('Jobs'))}
        {mode === 'adaptive' && count('minimum', trans.__('Fewest jobs'))}
        {mode === 'adaptive' && count('maximum', trans.__('Most jobs'))}
      </div>
      <Messages id={id} problems={problems} warnings={warnings} />
    </>
  );
}

export function ScalingEditor(props: {
  name: string;
  resolved: Resolved;
  onClose: () => void;
}): JSX.Element {
  const { name, resolved, onClose } = props;
  const { commands, model, trans } = useServices();
  const [draft, setDraft] = React.useState(toScalingDraft(resolved.scaling));
  const [pool, setPool] = React.useState(MAIN);
  const id = React.useId();
  const pools = new Map(poolsOf(resolved));
  const choosePool = (chosen: string): void => {
    setPool(chosen);
    setDraft(toScalingDraft((pools.get(chosen) ?? resolved).scaling));
    model.dismissRefusal(name);
  };
  const form = React.useRef<HTMLFormElement>(null);

  React.useEffect(() => {
    const counts = form.current?.querySelectorAll<HTMLInputElement>('[inputmode]') ?? [];
    const last = [...counts].pop();
    last?.focus();
    last?.select();
  }, []);

  const submit = async (): Promise<void> => {
    const args: ReadonlyJSONObject = { name, pool, scaling: fromScalingDraft(draft) };
    if (await commands.execute(CommandIDs.scale, args)) {
      onClose();
    }
  };

  return (
    <form
      ref={form}
      className="dask-offload-scaling"
      aria-label={trans.__('Scale %1', name)}
      onSubmit={event => {
        event.preventDefault();
        void submit();
      }}
      onKeyDown={event => event.key === 'Escape' && onClose()}
    >
      {pools.size > 1 && (
        <Select
          id={id}
          aria-label={trans.__('Pool')}
          value={pool}
          choices={[...pools.keys()].map(value => ({ value, label: trans.__('Pool %1', value) }))}
          onChange={choosePool}
        />
      )}
      <ScalingInputs value={draft} problems={model.refusal(name)} onChange={setDraft} />
      <div className="dask-offload-actions">
        <Button type="submit" look="primary">
          {trans.__('Apply')}
        </Button>
        <Button onClick={onClose}>{trans.__('Cancel')}</Button>
      </div>
    </form>
  );
}
