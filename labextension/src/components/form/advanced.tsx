/** The fields that few requests need. */

import { TranslationBundle } from '@jupyterlab/translation';
import * as React from 'react';

import { FIELDS, isSwitch, SLURM_FIELDS, SwitchField } from '../../api/fields';
import { Field, Site } from '../../api/types';
import { features } from '../../model/choices';
import { TextField } from '../../model/draft';
import { FieldsModel } from '../../model/fields';
import { partOf, systemOf } from '../../model/systems';
import { useServices } from '../context';
import { Labelled, ListInput, TextInput } from './fields';
import { Section } from './section';

interface Entry {
  field: TextField | SwitchField;
  label: string;
  hint?: string;
  lines?: boolean;
  numeric?: boolean;
}

/** The fields that the main part of the form draws, wherever they apply. */
const MAIN: readonly Field[] = [
  'name',
  'kind',
  'profile',
  'nodes',
  'cores',
  'memory',
  'gpu_type',
  'partition',
  'qos',
  'account',
  'scaling',
  'pools',
];

/** The entry of a field that has no wording of its own here, from what the server declares. */
function plainEntry(field: Entry['field']): Entry {
  const { help, shape } = FIELDS[field];
  return {
    field,
    label: field.charAt(0).toUpperCase() + field.slice(1).replace(/_/g, ' '),
    hint: help.replace(/\.$/, ''),
    lines: shape === 'lines' || shape === 'pairs',
    numeric: shape === 'count',
  };
}

function entries(form: FieldsModel, trans: TranslationBundle): Entry[] {
  const worded: Entry[] = [
    {
      field: 'kernel',
      label: trans.__('Kernel'),
      hint: trans.__("Workers run in this kernel's environment"),
    },
    {
      field: 'python',
      label: trans.__('Python'),
      hint: trans.__("An interpreter to run in place of a kernel's"),
    },
    { field: 'gpus', label: trans.__('GPUs per job'), numeric: true },
    { field: 'walltime', label: trans.__('Walltime') },
    {
      field: 'workers_per_job',
      label: form.nodes > 1 ? trans.__('Workers per node') : trans.__('Workers per job'),
      numeric: true,
    },
    {
      field: 'release_after',
      label: trans.__('Release after'),
      hint: trans.__('How long an idle on-demand job is kept, or "auto"'),
    },
    {
      field: 'stop_after',
      label: trans.__('Stop after'),
      hint: trans.__('How long an idle cluster runs on, or "never"'),
    },
    {
      field: 'keep_running',
      label: trans.__('Keep running'),
      hint: trans.__('Outlive a shutdown of Jupyter'),
    },
    { field: 'constraint', label: trans.__('Constraint'), hint: trans.__('Features of the nodes') },
    { field: 'reservation', label: trans.__('Reservation') },
    {
      field: 'resources',
      label: trans.__('Resources'),
      hint: trans.__('Per worker, one NAME=amount a line'),
      lines: true,
    },
    {
      field: 'env',
      label: trans.__('Variables'),
      hint: trans.__('One NAME=value a line'),
      lines: true,
    },
    {
      field: 'prologue',
      label: trans.__('Prologue'),
      hint: trans.__('Shell lines that run first, such as module load cuda'),
      lines: true,
    },
    {
      field: 'directives',
      label: trans.__('Directives'),
      hint: trans.__('More options for %1, one a line', systemOf(form.kind).name),
      lines: true,
    },
    {
      field: 'local_directory',
      label: trans.__('Spill folder'),
      hint: trans.__('Where workers put what memory cannot hold'),
    },
    { field: 'interface', label: trans.__('Interface'), hint: trans.__("The workers' network") },
    {
      field: 'scheduler_interface',
      label: trans.__('Scheduler interface'),
      hint: trans.__("Where it differs from the workers'"),
    },
  ];
  const drawn = [...MAIN, ...worded.map(({ field }) => field)];
  const others = (Object.keys(FIELDS) as Entry['field'][]).filter(field => !drawn.includes(field));
  const all = [...worded, ...others.map(plainEntry)];
  const inMain: Field[] = ['gpus', 'walltime'];
  const lacking = SLURM_FIELDS.filter(field => !form.suitsSystem(field));
  const notOnLocal: string[] = [...SLURM_FIELDS, ...(form.site?.local.gpus ? ['gpus'] : [])];
  const elsewhere: string[] = form.kind === 'local' ? notOnLocal : [...inMain, ...lacking];
  return all.filter(({ field }) => form.has(field) && !elsewhere.includes(field));
}

/** The fields that `AdvancedFields` draws now. */
export function advancedFields(form: FieldsModel, trans: TranslationBundle): Entry['field'][] {
  return entries(form, trans).map(({ field }) => field);
}

export function AdvancedFields({ form, site }: { form: FieldsModel; site: Site }): JSX.Element {
  const { trans } = useServices();
  const fields = advancedFields(form, trans);
  const given = fields.filter(field =>
    isSwitch(field) ? form.isOn(field) : form.text(field).trim(),
  ).length;
  const summary = given > 0 ? trans._n('%1 set', '%1 set', given) : '';
  return (
    <Section form={form} title={trans.__('Advanced')} summary={summary} fields={fields}>
      {entries(form, trans).map(entry => (
        <AdvancedField key={entry.field} form={form} site={site} {...entry} />
      ))}
    </Section>
  );
}

function AdvancedField(props: Entry & { form: FieldsModel; site: Site }): JSX.Element {
  const { field, site, ...rest } = props;
  const { form } = rest;
  if (isSwitch(field)) {
    return (
      <Labelled field={field} {...rest}>
        {ties => (
          <input
            {...ties}
            type="checkbox"
            checked={form.isOn(field) ?? false}
            ref={input => input && (input.indeterminate = form.isOn(field) === null)}
            onChange={event => form.type({ [field]: event.target.checked })}
          />
        )}
      </Labelled>
    );
  }
  if (field === 'kernel') {
    const choices = site.kernels.map(({ name, display_name, usable, reason }) => ({
      value: name,
      label: display_name,
      detail: reason ?? undefined,
      disabled: !usable,
    }));
    return <ListInput field={field} {...rest} choices={choices} />;
  }
  const suggestions = field === 'constraint' ? features(partOf(site, form.kind), form.wanted) : [];
  return <TextInput field={field} {...rest} suggestions={suggestions} />;
}
