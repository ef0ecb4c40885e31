/** The form that creates or edits a cluster. */

import * as React from 'react';

import { Problem } from '../../api/types';
import { CommandIDs, FORM_MENU } from '../../commands/ids';
import { describeCheck } from '../../model/describe';
import { FieldsModel } from '../../model/fields';
import { FormModel } from '../../model/form';
import { CommandButton, MenuButton } from '../buttons';
import { useServices } from '../context';
import { Note, ProblemList } from '../notes';
import { Remarks } from '../words';
import { advancedFields, AdvancedFields } from './advanced';
import { rootOf } from './fields';
import { ImportBox } from './import';
import { mainFields, MainFields } from './main';
import { Pools } from './pools';
import { Section } from './section';

export function ClusterForm({ form }: { form: FormModel }): JSX.Element | null {
  const { trans } = useServices();
  const element = React.useRef<HTMLFormElement>(null);
  const [, redraw] = React.useReducer((count: number) => count + 1, 0);
  const { site, editing, failures, isImporting } = form;

  // Not through the widget's `update`: an input whose value lags a frame loses its caret.
  React.useLayoutEffect(() => {
    const slot = (): void => redraw();
    form.changed.connect(slot);
    return () => void form.changed.disconnect(slot);
  }, [form]);

  React.useEffect(() => {
    if (!isImporting) {
      element.current?.querySelector<HTMLElement>('input:enabled, select:enabled')?.focus();
    }
  }, [isImporting]);

  React.useEffect(() => {
    element.current?.querySelector<HTMLElement>('[aria-invalid="true"]')?.focus();
  }, [failures]);

  if (!site) {
    return null;
  }
  const draws = (part: FieldsModel, problem: Problem | null): boolean => {
    const drawn: string[] = [...mainFields(part, site), ...advancedFields(part, trans)];
    return problem !== null && drawn.includes(rootOf(problem));
  };
  const hasNoField = (problem: Problem): boolean =>
    !draws(form, problem) && !form.pools.some(pool => draws(pool, pool.own(problem)));
  const title = editing === null ? trans.__('New Cluster') : trans.__('Edit Cluster');
  const ofPools = Object.entries(form.check?.pools ?? {});
  const script = ofPools.length
    ? ofPools
        .flatMap(([name, pool]) => (pool.script ? `# Pool ${name}\n${pool.script}` : []))
        .join('\n')
    : form.check?.script;

  return (
    <form
      ref={element}
      className="dask-offload-form"
      aria-label={title}
      aria-busy={form.isBusy}
      noValidate
      onSubmit={event => event.preventDefault()}
      onBlur={() => form.finishTyping()}
    >
      <div className="dask-offload-header">
        <h2>{title}</h2>
        <CommandButton look="icon" command={CommandIDs.refresh} />
        <MenuButton label={trans.__('More actions for the form')} groups={FORM_MENU} />
      </div>
      <div className="dask-offload-body">
        {form.isLive && (
          <Note tone="info">
            {trans.__('While it runs, only its scaling, idle limits and Keep running can change.')}
          </Note>
        )}
        {isImporting && <ImportBox form={form} />}
        {form.importWarnings.length > 0 && (
          <Note tone="warning">
            <ProblemList problems={form.importWarnings} />
          </Note>
        )}
        <MainFields form={form} site={site} />
        <AdvancedFields form={form} site={site} />
        <Pools form={form} site={site} />
        {script && (
          <Section form={form} title={trans.__('Job script')}>
            <pre
              className="dask-offload-code"
              role="group"
              aria-label={trans.__('Job script')}
              tabIndex={0}
            >
              {script}
            </pre>
          </Section>
        )}
      </div>
      <Footer
        form={form}
        problems={form.problems.filter(hasNoField)}
        warnings={form.warnings.filter(hasNoField)}
      />
    </form>
  );
}

/** Always in sight: what the request amounts to, what belongs to no field, and the buttons. */
function Footer(props: { form: FormModel; problems: Problem[]; warnings: Problem[] }): JSX.Element {
  const { form, problems, warnings } = props;
  const { trans } = useServices();
  const onFields = form.problems.length - problems.length;
  const summary =
    form.check && !form.problems.length ? describeCheck(form.check, Date.now(), trans) : [];
  return (
    <div className="dask-offload-footer">
      {problems.length > 0 && (
        <Note tone="error">
          <ProblemList problems={problems} />
        </Note>
      )}
      {warnings.length > 0 && (
        <Note tone="warning">
          <ProblemList problems={warnings} />
        </Note>
      )}
      <div className="dask-offload-summary" role="status">
        <Remarks
          lines={[
            onFields > 0 &&
              trans._n('%1 problem to fix above', '%1 problems to fix above', onFields),
            ...summary,
          ]}
        />
      </div>
      <div className="dask-offload-actions">
        <CommandButton command={CommandIDs.formCancel} />
        <CommandButton command={CommandIDs.formSubmit} type="submit" look="primary" />
        {form.editing !== null && !form.isLive && (
          <CommandButton command={CommandIDs.formSubmit} args={{ start: true }} />
        )}
      </div>
    </div>
  );
}
