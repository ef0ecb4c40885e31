/** The list of a cluster's runs. */

import * as React from 'react';

import { Cluster, RunState } from '../api/types';
import { CommandIDs } from '../commands/ids';
import { describeRunCounts, describeState, RUN_STATES } from '../model/describe';
import { lastOffset, PAGE_SIZE, RunsModel } from '../model/runs';
import { Button, CommandButton } from './buttons';
import { useServices } from './context';
import { Select } from './controls';
import { Note } from './notes';
import { RunRow, SweepRow } from './run-rows';

export function Runs(props: {
  cluster: Cluster;
  isOpen: boolean;
  isSeen: boolean;
  onToggle: (isOpen: boolean) => void;
}): JSX.Element | null {
  const { cluster, isOpen, isSeen, onToggle } = props;
  const { trans } = useServices();
  const counts = describeRunCounts(cluster.runs, trans);
  return counts ? (
    <details
      className="dask-offload-folded dask-offload-runs"
      open={isOpen}
      onToggle={event => onToggle(event.currentTarget.open)}
    >
      <summary>{trans.__('Runs: %1', counts)}</summary>
      {isOpen && <RunList name={cluster.name} counts={counts} isSeen={isSeen} />}
    </details>
  ) : null;
}

function useRuns(name: string, counts: string, isSeen: boolean): RunsModel {
  const { api } = useServices().model;
  const runs = React.useMemo(() => new RunsModel(api, name), [api, name]);
  const [, redraw] = React.useReducer((count: number) => count + 1, 0);
  React.useEffect(() => {
    runs.changed.connect(() => redraw());
    return () => runs.dispose();
  }, [runs]);
  React.useEffect(() => runs.setSeen(isSeen), [runs, isSeen]);
  // The list must not lag behind the counts above it.
  React.useEffect(() => {
    if (isSeen && runs.page) {
      void runs.refresh();
    }
  }, [runs, counts, isSeen]);
  return runs;
}

function RunList(props: { name: string; counts: string; isSeen: boolean }): JSX.Element {
  const { name, counts, isSeen } = props;
  const { trans } = useServices();
  const runs = useRuns(name, counts, isSeen);
  const id = React.useId();
  const { page, error, state } = runs;
  const isLong = state !== null || (page?.total ?? 0) > PAGE_SIZE;
  // The trials of a sweep all have the same.
  const warnings = [...new Set(page?.runs.flatMap(run => run.warnings))];
  return (
    <>
      <CommandButton command={CommandIDs.compareRuns} args={{ name }} />
      {warnings.map(warning => (
        <Note key={warning} tone="warning">
          {warning}
        </Note>
      ))}
      {isLong && (
        <Select
          id={id}
          aria-label={trans.__('Runs to show')}
          value={state ?? ''}
          choices={[
            { value: '', label: trans.__('All runs') },
            ...RUN_STATES.map(value => ({ value, label: describeState(value, trans) })),
          ]}
          onChange={value => void runs.show(0, (value as RunState | '') || null)}
        />
      )}
      {page && page.total > PAGE_SIZE && <Pager runs={runs} page={page} />}
      {error && <Note tone="error">{error}</Note>}
      {!error && !page?.total && (
        <p className="dask-offload-muted">{page ? trans.__('None.') : trans.__('Loading…')}</p>
      )}
      {page && page.total > 0 && (
        <ul className="dask-offload-jobs" aria-label={trans.__('Runs')}>
          {page.runs.map((run, index) => {
            const { sweep } = run;
            const above = page.runs[index - 1];
            const counts = sweep !== null && sweep !== above?.sweep && page.sweeps[sweep];
            return (
              <React.Fragment key={run.id}>
                {counts && <SweepRow name={name} sweep={sweep} counts={counts} />}
                <RunRow name={name} run={run} above={above} />
              </React.Fragment>
            );
          })}
        </ul>
      )}
    </>
  );
}

function Pager(props: { runs: RunsModel; page: NonNullable<RunsModel['page']> }): JSX.Element {
  const { runs, page } = props;
  const { trans } = useServices();
  const { offset, total } = page;
  const last = lastOffset(total);
  const turn = (sign: string, label: string, to: number): JSX.Element => (
    <Button
      look="link"
      aria-label={label}
      title={label}
      aria-disabled={to === offset}
      onClick={() => void runs.show(to)}
    >
      {sign}
    </Button>
  );
  const [first, end, all] = [offset + 1, offset + page.runs.length, total].map(count =>
    count.toLocaleString(),
  );
  return (
    <div className="dask-offload-pager">
      {turn('«', trans.__('Newest runs'), 0)}
      {turn('‹', trans.__('Newer runs'), Math.max(0, offset - PAGE_SIZE))}
      <span className="dask-offload-grow dask-offload-muted" aria-live="polite">
        {trans.__('%1–%2 of %3', first, end, all)}
      </span>
      {turn('›', trans.__('Older runs'), Math.min(last, offset + PAGE_SIZE))}
      {turn('»', trans.__('Oldest runs'), last)}
    </div>
  );
}
