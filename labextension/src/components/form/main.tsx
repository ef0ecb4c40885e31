/** The fields that most requests need. */

import * as React from 'react';

import { Field, Kind, Machine, Site, BatchSite } from '../../api/types';
import { accountChoices, bounds, Bounds, Choice, gpuChoices } from '../../model/choices';
import { ListField, partitionChoices, qosChoices, whyUnlisted } from '../../model/choices';
import { describeLocalGpus, describeScaling } from '../../model/describe';
import { ANY_GPU, FieldsModel, NO_GPU } from '../../model/fields';
import { FormModel } from '../../model/form';
import { formatBytes, joinFacts } from '../../model/format';
import { installed, partOf, systemOf } from '../../model/systems';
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
  if (form.kind !== 'local') {
    fields.push('gpu_type', 'partition', 'qos', 'account', 'walltime', 'nodes');
    if (asksForGpus(form, partOf(site, form.kind))) {
      fields.push('gpus');
    }
  } else if (site.local.gpus > 0) {
    fields.push('gpus');
  }
  return fields.filter(field => form.has(field) && form.suitsSystem(field));
}

export function MainFields({ form, site }: { form: FormModel; site: Site }): JSX.Element {
  const { trans } = useServices();
  return (
    <>
      <TextInput form={form} field="name" label={trans.__('Name')} />
      {mainFields(form, site).includes('profile') && <ProfileField form={form} site={site} />}
      <KindField form={form} site={site} />
      <JobFields form={form} site={site} />
    </>
  );
}

/** What each job gets, and how many there are. */
export function JobFields({ form, site }: { form: FieldsModel; site: Site }): JSX.Element {
  const { trans } = useServices();
  const scaling = form.scaling && describeScaling(form.scaling, trans);
  return (
    <>
      {form.kind === 'local' ? (
        <LocalFields form={form} local={site.local} />
      ) : (
        <BatchFields form={form} part={partOf(site, form.kind)} />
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
    const disabled = !!spec.kind && spec.kind !== 'local' && !partOf(site, spec.kind).available;
    const owner = source === 'user' ? trans.__('yours') : undefined;
    return {
      value: name,
      label: name,
      disabled,
      detail: disabled ? trans.__('needs %1', systemOf(spec.kind ?? undefined).name) : owner,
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

function KindField({ form, site }: { form: FormModel; site: Site }): JSX.Element {
  const { trans } = useServices();
  const label = trans.__('Run on');
  const kinds = [...new Set([...installed(site), form.kind])].filter(kind => kind !== 'local');
  const hint = kinds.flatMap(kind => partOf(site, kind).reason ?? []).join(' ') || null;
  return (
    <Labelled form={form} field="kind" label={label} hint={hint}>
      {ties => (
        <Radios
          label={label}
          describedBy={ties['aria-describedby']}
          value={form.kind}
          disabled={ties.disabled}
          choices={[
            { value: 'local', label: trans.__('This machine') },
            ...kinds.map(kind => ({
              value: kind,
              label: systemOf(kind).name,
              disabled: !partOf(site, kind).available,
            })),
          ]}
          onChange={kind => form.chooseKind(kind as Kind)}
        />
      )}
    </Labelled>
  );
}

function asksForGpus(form: FieldsModel, part: BatchSite): boolean {
  return ![NO_GPU, ''].includes(form.gpu) || whyUnlisted(part, 'gpu_type') !== null;
}

function BatchFields({ form, part }: { form: FieldsModel; part: BatchSite }): JSX.Element {
  const { trans } = useServices();
  const { wanted } = form;
  const isPool = !form.has('account');
  const listedBySite = { partition: part.partitions, qos: part.qos, account: part.accounts };

  const siteDefault = (field: keyof typeof listedBySite): string | undefined =>
    listedBySite[field].find(each => each.default)?.name;

  const listOrText = (field: ListField, label: string, list: JSX.Element): JSX.Element => {
    const reason = whyUnlisted(part, field);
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

  const siteHasGpus = part.partitions.some(({ gpus }) => gpus.length);
  const gpuList = (
    <Labelled form={form} field="gpu_type" label={trans.__('GPU')}>
      {ties => (
        <Select
          {...ties}
          value={form.gpu}
          choices={[
            ...(form.gpu ? [] : [{ value: '', label: trans.__('Default') }]),
            { value: NO_GPU, label: trans.__('None') },
            ...gpuChoices(part, wanted, trans),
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

  const isQueue = systemOf(form.kind).queue === 'queue';
  const queueLabel = isQueue ? trans.__('Queue') : trans.__('Partition');
  const hasQos = form.suitsSystem('qos');
  const accountLabel = trans.__('Account');
  const qosTitle = isPool ? trans.__('QoS') : trans.__('QoS and account');
  const limits = bounds(part, wanted, trans);
  const cores = parseInt(form.effective('cores'));
  const size = joinFacts(
    form.nodes > 1 && trans.__('%1 nodes', form.nodes),
    wanted.gpus > 0 && trans._n('%1 GPU', '%1 GPUs', wanted.gpus),
    cores > 0 && trans._n('%1 core', '%1 cores', cores),
    form.effective('memory'),
  );
  const inForce = (field: 'qos' | 'account'): string | undefined =>
    // Null is the server leaving the choice to the site, and undefined is not knowing yet.
    wanted[field] || (form.defaults[field] === null ? siteDefault(field) : undefined);
  // Only Slurm says that a user has no account. The others may take one that they do not list.
  const accountInput =
    isQueue && !part.accounts.length ? (
      <TextInput form={form} field="account" label={accountLabel} />
    ) : (
      listed('account', accountLabel, accountChoices(part, wanted, trans))
    );

  return (
    <>
      {listOrText('gpu_type', trans.__('GPU'), gpuList)}
      {listed('partition', queueLabel, partitionChoices(part, wanted, trans))}
      <TextInput form={form} field="walltime" label={trans.__('Walltime')} hint={limits.walltime} />
      <Section
        form={form}
        title={trans.__('Size')}
        summary={size}
        fields={['gpus', 'cores', 'memory', 'nodes']}
        startsOpen={isPool && !form.isLive}
      >
        {asksForGpus(form, part) && (
          <TextInput
            form={form}
            field="gpus"
            label={form.nodes > 1 ? trans.__('GPUs per node') : trans.__('GPUs per job')}
            numeric
          />
        )}
        <SizeFields form={form} limits={limits} />
        {form.suitsSystem('nodes') && (
          <TextInput form={form} field="nodes" label={trans.__('Nodes per job')} numeric />
        )}
      </Section>
      {(hasQos || !isPool) && (
        <Section
          form={form}
          title={hasQos ? qosTitle : accountLabel}
          summary={joinFacts(inForce('qos'), !isPool && inForce('account'))}
          fields={['qos', 'account']}
        >
          {hasQos && listed('qos', trans.__('QoS'), qosChoices(part, wanted, trans))}
          {!isPool && accountInput}
        </Section>
      )}
    </>
  );
}
