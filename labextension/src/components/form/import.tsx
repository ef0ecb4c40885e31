/** The box that fills the form from pasted dask-jobqueue code. */

import * as React from 'react';

import { problemsOf } from '../../api/client';
import { Problem } from '../../api/types';
import { FormModel } from '../../model/form';
import { available, systemOf } from '../../model/systems';
import { Button } from '../buttons';
import { useServices } from '../context';
import { Note, ProblemList } from '../notes';

/** The box that a `SLURMCluster(...)` call is pasted into. */
export function ImportBox({ form }: { form: FormModel }): JSX.Element {
  const { trans } = useServices();
  const { clusterClass } = systemOf(available(form.site)[0]);
  const id = React.useId();
  const [problems, setProblems] = React.useState<Problem[]>([]);
  const fill = (): void => {
    form.importCode(form.pasted).catch((error: unknown) => setProblems(problemsOf(error)));
  };
  return (
    <div className="dask-offload-import">
      <label htmlFor={id}>{trans.__('A %1 call with literal arguments', clusterClass)}</label>
      <textarea
        id={id}
        autoFocus
        rows={6}
        spellCheck={false}
        placeholder={`${clusterClass}(cores=8, memory="32GiB")`}
        defaultValue={form.pasted}
        aria-invalid={problems.length > 0}
        onChange={event => (form.pasted = event.target.value)}
      />
      {problems.length > 0 && (
        <Note tone="error">
          <ProblemList problems={problems} />
        </Note>
      )}
      <div className="dask-offload-actions">
        <Button look="primary" onClick={fill}>
          {trans.__('Fill the Form')}
        </Button>
        <Button onClick={() => form.showImport(false)}>{trans.__('Close')}</Button>
      </div>
    </div>
  );
}
