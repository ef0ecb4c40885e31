/** The rows of the list of runs. */

import { PathExt } from '@jupyterlab/coreutils';
import * as React from 'react';

import { Run, RunCounts } from '../api/types';
import { CommandIDs } from '../commands/ids';
import { describeRunCounts, describeRunTime, describeState } from '../model/describe';
import { joinFacts } from '../model/format';
import { isUnfinished } from '../model/rules';
import { describeRanks } from '../model/run-options';
import { Button, CommandButton } from './buttons';
import { useServices } from './context';
import { Folded } from './folded';
import { Words } from './words';

/** The heading over the runs of a sweep, with what can be done to all of them. */
export function SweepRow(props: { name: string; sweep: string; counts: RunCounts }): JSX.Element {
  const { name, sweep, counts } = props;
  const { trans } = useServices();
  const title = trans.__('Sweep %1', sweep);
  return (
    <li className="dask-offload-sweep" aria-label={title}>
      <div className="dask-offload-row dask-offload-wrap">
        <span className="dask-offload-job-id">{title}</span>
        <span>
          {counts.staged + counts.running > 0 && (
            <CommandButton look="link" command={CommandIDs.stopRuns} args={{ name, sweep }}>
              {trans.__('Stop All')}
            </CommandButton>
          )}
          <CommandButton look="link" command={CommandIDs.deleteRuns} args={{ name, sweep }}>
            {trans.__('Delete All')}
          </CommandButton>
        </span>
      </div>
      <p className="dask-offload-muted">
        <Words text={describeRunCounts(counts, trans)} />
      </p>
    </li>
  );
}

export function RunRow(props: { name: string; run: Run; above?: Run }): JSX.Element {
  const { name, run, above } = props;
  const { trans } = useServices();
  const { id, snapshot, state } = run;
  // Trials that were staged together all wait for the same reason.
  const hasNews = state === 'failed' || (state === 'staged' && run.message !== above?.message);
  return (
    <li className="dask-offload-job" aria-label={trans.__('Run %1', id)} data-sweep={run.sweep}>
      <div className="dask-offload-row">
        <span className="dask-offload-dot" data-state={state} />
        <span className="dask-offload-grow" title={run.command?.join(' ') ?? run.file ?? ''}>
          <span className="dask-offload-job-id">{id}</span> {run.name}
        </span>
      </div>
      <div className="dask-offload-row dask-offload-wrap">
        <span className="dask-offload-muted" title={run.message}>
          <Words
            text={joinFacts(
              describeState(state, trans),
              describeRunTime(run, Date.now(), trans),
              describeRanks(run, trans),
              snapshot && trans.__('snapshot'),
            )}
          />
        </span>
        <Actions name={name} run={run} />
      </div>
      {hasNews && <p>{run.message}</p>}
      <RankLogs name={name} run={run} />
      <ExecutedCopy run={run} />
    </li>
  );
}

function Actions({ name, run }: { name: string; run: Run }): JSX.Element {
  const { trans } = useServices();
  const args = { name, run: run.id };
  const again = run.snapshot
    ? trans.__(
        'Stage it again with the code of snapshot %1, and none of your edits since',
        run.snapshot,
      )
    : trans.__('Stage it again. It runs your code as that is when it starts');
  return (
    <span className="dask-offload-links">
      {run.attempts > 0 && (
        <CommandButton
          look="link"
          command={CommandIDs.showLog}
          args={args}
          title={undefined}
          aria-label={trans.__('Log of run %1', run.id)}
        >
          {trans.__('Log')}
        </CommandButton>
      )}
      {isUnfinished(run.state) ? (
        <CommandButton key="stop" look="link" command={CommandIDs.stopRun} args={args} />
      ) : (
        <>
          <CommandButton look="link" command={CommandIDs.runAgain} args={args} title={again}>
            {run.snapshot ? trans.__('Rerun Snapshot') : undefined}
          </CommandButton>
          <CommandButton
            look="link"
            command={CommandIDs.deleteRuns}
            args={{ name, runs: [run.id] }}
          />
        </>
      )}
    </span>
  );
}

/** Rank 0 has the run's own log. */
function RankLogs({ name, run }: { name: string; run: Run }): JSX.Element | null {
  const { trans } = useServices();
  if ((run.world_size ?? 1) < 2) {
    return null;
  }
  return (
    <Folded summary={trans.__("Each rank's log")}>
      <div className="dask-offload-links">
        {Array.from({ length: run.world_size ?? 0 }, (_, rank) => (
          <CommandButton
            key={rank}
            look="link"
            command={CommandIDs.showLog}
            args={{ name, run: run.id, ...(rank > 0 && { rank: `${rank}` }) }}
            title={undefined}
            aria-label={trans.__('Log of rank %1 of run %2', rank, run.id)}
          >
            {trans.__('Rank %1', rank)}
          </CommandButton>
        ))}
      </div>
    </Folded>
  );
}

/** Not while it is being written, when a save from its tab would be overwritten. */
function ExecutedCopy({ run }: { run: Run }): JSX.Element | null {
  const { commands, trans } = useServices();
  const { output, output_in_jupyter: path } = run;
  if (!output || isUnfinished(run.state)) {
    return null;
  }
  return (
    <p className="dask-offload-muted dask-offload-copy">
      {trans.__('Executed copy:')}{' '}
      {path ? (
        <Button
          look="link"
          title={path}
          onClick={() => void commands.execute('docmanager:open', { path })}
        >
          {PathExt.basename(path)}
        </Button>
      ) : (
        output
      )}
    </p>
  );
}
