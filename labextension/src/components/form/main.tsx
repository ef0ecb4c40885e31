/** The fields that most requests need. */

import * as React from 'react';

import { Field, Kind, Machine, Site, SlurmSite } from '../../api/types';
import { accountChoices, bounds, Bounds, Choice, gpuChoices } from '../../model/choices';
import { ListField, partitionChoices, qosChoices, whyUnlisted } from '../../model/choices';
import { describeLocalGpus, describeScaling } from '../../model/describe';
import { ANY_GPU, FieldsModel, NO_GPU } from '../../model/fields';
import { FormModel } from '../../model/form';
import { formatBytes, joinFacts } from '../../model/format';
import { useServices } from '../context';
import { Radios, Select } from '../controls';
import { ScalingInputs } from '../scaling';
import { Labelled, ListInput, messagesOn, TextInput } from './fields';
import { Section } from './section';

/** The fields that `MainFields` draws now. */
export function mainFields(form: FieldsModel, site: Site): Field[] {
  const fields: Field[] = ['name', 'kind', 'cores', 'memory', 'scaling'];
  if (site.profiles.length || form.text('profile')) {
    fields.push('profile');
  }
  if (form.kind === 'slurm') {
    fields.push('gpu_type', 'partition', 'qos', 'account', 'walltime', 'nodes');
    if (asksForGpus(form, site.slurm)) {
      fields.push('gpus');
    }
  } else if (site.local.gpus > 0) {
    fields.push('gpus');
  }
  return fields.filter(field => form.has(field));
}

export function MainFields({ form, site }: { form: FormModel; site: Site }): JSX.Element {
  const { trans } = useServices();
  return (
    <>
      <TextInput form={form} field="name" label={trans.__('Name')} />
      {mainFields(form, site).includes('profile') && <ProfileField form={form} site={site} />}
      <KindField form={form} slurm={site.slurm} />
      <JobFields form={form} site={site} />
    </>
  );
}

/** What each job gets, and how many there are. */
export function JobFields({ form, site }: { form: FieldsModel; site: Site }): JSX.Element {
  const { trans } = useServices();
  const { slurm, local } = site;
  const scaling = form.scaling && describeScaling(form.scaling, trans);
  return (
    <>
      {form.kind === 'slurm' ? (
        <SlurmFields form={form} slurm={slurm} />
      ) : (
        <LocalFields form={form} local={local} />
      )}
      <Section form={form} title={trans.__('Scaling')} summary={scaling ?? ''} fields={['scaling']}>
        <div>
          <ScalingInputs
            value={form.scaling}
            {...messagesOn(form, 'scaling')}
            onChange={scaling => form.type({ scaling })}
          />
        </div>
      </Section>
    </>
  );
}

function SizeFields({ form, limits }: { form: FieldsModel; limits: Bounds }): JSX.Element {
  const { trans } = useServices();
  const byNode = form.nodes > 1;
  return (
    <>
      <TextInput
        form={form}
        field="cores"
        label={byNode ? trans.__('Cores per node') : trans.__('Cores per job')}
        hint={limits.cores}
        numeric
      />
      <TextInput
        form={form}
        field="memory"
        label={byNode ? trans.__('Memory per node') : trans.__('Memory per job')}
        hint={limits.memory}
      />
    </>
  );
}

function LocalFields({ form, local }: { form: FieldsModel; local: Machine }): JSX.Element {
  const { trans } = useServices();
  const limits = {
    cores: trans.__('This machine has %1', local.cores),
    memory: trans.__('This machine has %1', formatBytes(local.memory_bytes, Math.floor)),
  };
  return (
    <>
      {local.gpus > 0 && (
        <TextInput
          form={form}
          field="gpus"
          label={trans.__('GPUs per job')}
          hint={trans.__('This machine has %1', describeLocalGpus(local, trans))}
          suggestions={Array.from({ length: local.gpus + 1 }, (_, count) => `${count}`)}
          numeric
        />
      )}
      <SizeFields form={form} limits={limits} />
    </>
  );
}

function ProfileField({ form, site }: { form: FormModel; site: Site }): JSX.Element {
  const { trans } = useServices();
  const choices = site.profiles.map(({ name, source, spec }): Choice => {
    const disabled = spec.kind === 'slurm' && !site.slurm.available;
    const owner = source === 'user' ? trans.__('yours') : undefined;
    return {
      value: name,
      label: name,
      disabled,
      detail: disabled ? trans.__('needs Slurm') : owner,
    };
  });
  const name = form.profile?.name ?? form.text('profile');
  if (form.kept && !choices.some(({ value }) => value === name)) {
    choices.push({ value: name, label: name, detail: trans.__('deleted') });
  }
  const hint =
    name && !form.spec.profile
      ? trans.__('With one of its fields emptied, the cluster keeps a copy of the others.')
      : null;
  return (
    <Labelled form={form} field="profile" label={trans.__('Profile')} hint={hint}>
      {ties => (
        <Select
          {...ties}
          value={name}
          choices={[{ value: '', label: trans.__('None') }, ...choices]}
          onChange={name => form.chooseProfile(name)}
        />
      )}
    </Labelled>
  );
}

function KindField({ form, slurm }: { form: FormModel; slurm: SlurmSite }): JSX.Element {
  const { trans } = useServices();
  const label = trans.__('Run on');
  return (
    <Labelled form={form} field="kind" label={label} hint={slurm.available ? null : slurm.reason}>
      {ties => (
        <Radios
          label={label}
          describedBy={ties['aria-describedby']}
          value={form.kind}
          disabled={ties.disabled}
          choices={[
            { value: 'local', label: trans.__('This machine') },
            { value: 'slurm', label: trans.__('Slurm'), disabled: !slurm.available },
          ]}
          onChange={kind => form.chooseKind(kind as Kind)}
        />
      )}
    </Labelled>
  );
}

function asksForGpus(form: FieldsModel, slurm: SlurmSite): boolean {
  return ![NO_GPU, ''].includes(form.gpu) || whyUnlisted(slurm, 'gpu_type') !== null;
}

function SlurmFields({ form, slurm }: { form: FieldsModel; slurm: SlurmSite }): JSX.Element {
  const { trans } = useServices();
  const { wanted } = form;
  const isPool = !form.has('account');
  const listedBySite = { partition: slurm.partitions, qos: slurm.qos, account: slurm.accounts };

  const siteDefault = (field: keyof typeof listedBySite): string | undefined =>
    listedBySite[field].find(each => each.default)?.name;

  const listOrText = (field: ListField, label: string, list: JSX.Element): JSX.Element => {
    const reason = whyUnlisted(slurm, field);
    return reason ? <TextInput form={form} field={field} label={label} hint={reason} /> : list;
  };
  const listed = (
    field: keyof typeof listedBySite,
    label: string,
    choices: Choice[],
  ): JSX.Element =>
    listOrText(
      field,
      label,
      <ListInput {...{ form, field, label, choices }} siteDefault={siteDefault(field)} />,
    );

  const siteHasGpus = slurm.partitions.some(({ gpus }) => gpus.length);
  const gpuList = (
    <Labelled form={form} field="gpu_type" label={trans.__('GPU')}>
      {ties => (
        <Select
          {...ties}
          value={form.gpu}
          choices={[
            ...(form.gpu ? [] : [{ value: '', label: trans.__('Default') }]),
            { value: NO_GPU, label: trans.__('None') },
            ...gpuChoices(slurm, wanted, trans),
            {
              value: ANY_GPU,
              label: trans.__('Any type'),
              ...(!siteHasGpus && { disabled: true, detail: trans.__('this site has no GPUs') }),
            },
          ]}
          onChange={value => form.chooseGpu(value)}
        />
      )}
    </Labelled>
  );

  const limits = bounds(slurm, wanted, trans);
  const cores = parseInt(form.effective('cores'));
  const size = joinFacts(
    form.nodes > 1 && trans.__('%1 nodes', form.nodes),
    wanted.gpus > 0 && trans._n('%1 GPU', '%1 GPUs', wanted.gpus),
    cores > 0 && trans._n('%1 core', '%1 cores', cores),
    form.effective('memory'),
  );
  const inForce = (field: 'qos' | 'account'): string | undefined =>
    // Null is the server leaving the choice to Slurm, and undefined is not knowing yet.
    wanted[field] || (form.defaults[field] === null ? siteDefault(field) : undefined);

  return (
    <>
      {listOrText('gpu_type', trans.__('GPU'), gpuList)}
      {listed('partition', trans.__('Partition'), partitionChoices(slurm, wanted, trans))}
      <TextInput form={form} field="walltime" label={trans.__('Walltime')} hint={limits.walltime} />
      <Section
        form={form}
        title={trans.__('Size')}
        summary={size}
        fields={['gpus', 'cores', 'memory', 'nodes']}
        startsOpen={isPool && !form.isLive}
      >
        {asksForGpus(form, slurm) && (
          <TextInput
            form={form}
            field="gpus"
            label={form.nodes > 1 ? trans.__('GPUs per node') : trans.__('GPUs per job')}
            numeric
          />
        )}
        <SizeFields form={form} limits={limits} />
        <TextInput form={form} field="nodes" label={trans.__('Nodes per job')} numeric />
      </Section>
      <Section
        form={form}
        title={isPool ? trans.__('QoS') : trans.__('QoS and account')}
        summary={joinFacts(inForce('qos'), !isPool && inForce('account'))}
        fields={['qos', 'account']}
      >
        {listed('qos', trans.__('QoS'), qosChoices(slurm, wanted, trans))}
        {!isPool && listed('account', trans.__('Account'), accountChoices(slurm, wanted, trans))}
      </Section>
    </>
  );
}
