/** The rows of jobs on a cluster's card. */

import * as React from 'react';

import { Attention, Cluster, Job } from '../api/types';
import { CommandIDs } from '../commands/ids';
import { describeState } from '../model/describe';
import { formatBytes, formatDuration, formatWait, joinFacts } from '../model/format';
import { resolvedSeconds } from '../model/format';
import { JobRow, JobRows, listIds, poolGpus } from '../model/jobs';
import { isOver } from '../model/rules';
import { CommandButton } from './buttons';
import { useServices } from './context';
import { Bar, GpuLine } from './gpus';
import { Explanation, LogTail } from './notes';

/** `said` is who must act, where the card has said so already. */
export function Jobs(props: { cluster: Cluster; rows: JobRows; said: Attention }): JSX.Element {
  const { cluster, rows, said } = props;
  const { current, more, earlier } = rows;
  const { trans } = useServices();
  const hidden = more.reduce((sum, row) => sum + row.length, 0);
  return (
    <>
      {cluster.stale && current.length > 0 && (
        <p className="dask-offload-muted">{trans.__('As Slurm last reported:')}</p>
      )}
      {current.length > 0 && <JobList cluster={cluster} rows={current} said={said} />}
      {hidden > 0 && (
        <Folded summary={trans._n('%1 more job', '%1 more jobs', hidden)}>
          <JobList cluster={cluster} rows={more} said={said} />
        </Folded>
      )}
      {earlier.length > 0 && (
        <Folded summary={trans._n('%1 earlier job', '%1 earlier jobs', earlier.length)}>
          <JobList cluster={cluster} rows={earlier.map(job => [job])} said={said} />
        </Folded>
      )}
    </>
  );
}

/** Draws its content only while open, since a cluster may have a thousand jobs. */
function Folded(props: { summary: string; children: React.ReactNode }): JSX.Element {
  const [isOpen, setOpen] = React.useState(false);
  return (
    <details className="dask-offload-folded" onToggle={event => setOpen(event.currentTarget.open)}>
      <summary>{props.summary}</summary>
      {isOpen && props.children}
    </details>
  );
}

function JobList(props: { cluster: Cluster; rows: JobRow[]; said: Attention }): JSX.Element {
  const { cluster, rows, said } = props;
  const { trans } = useServices();
  return (
    <ul className="dask-offload-jobs" aria-label={trans.__('Jobs')} data-stale={cluster.stale}>
      {rows.map(row => {
        const [job] = row;
        // A card says once who needs to act, and a stopped cluster asks nothing of anyone.
        const isQuiet = job.attention === said || cluster.state === 'stopped';
        const attention = isQuiet ? 'none' : job.attention;
        return row.length > 1 ? (
          <LikeJobs
            key={`${job.state} ${job.state === 'running' ? '' : job.explanation}`}
            {...{ cluster, row, attention }}
          />
        ) : (
          <OneJob key={job.id} {...{ cluster, job, attention }} />
        );
      })}
    </ul>
  );
}

function LikeJobs(props: { cluster: Cluster; row: JobRow; attention: Attention }): JSX.Element {
  const { cluster, row, attention } = props;
  const { trans } = useServices();
  const [{ state, explanation }] = row;
  const label = trans._n('%1 job', '%1 jobs', row.length);
  const gpus = row.flatMap(job => job.gpus);
  const soonestEnd = Math.min(...row.map(job => job.seconds_left ?? Infinity));
  const [soonestStart] = row.flatMap(job => job.estimated_start ?? []).sort();
  const wait = soonestStart && formatWait(soonestStart, Date.now(), trans);
  return (
    <li className="dask-offload-job" aria-label={label}>
      <div className="dask-offload-row">
        <span className="dask-offload-dot" data-state={state} />
        <span className="dask-offload-grow">
          <span className="dask-offload-job-id">{label}</span>
          {` · ${describeState(state, trans)}`}
        </span>
      </div>
      {soonestEnd < Infinity && (
        <p className="dask-offload-muted">
          {trans.__('The first ends in %1', formatDuration(soonestEnd, trans))}
        </p>
      )}
      {gpus.length > 0 && (
        <GpuLine label={trans._n('%1 GPU', '%1 GPUs', gpus.length)} gpu={poolGpus(gpus)} />
      )}
      {state !== 'running' && <Explanation attention={attention} text={explanation} />}
      {wait && (
        <p className="dask-offload-muted">{trans.__('Estimated first start in %1', wait)}</p>
      )}
      <Folded summary={listIds(row)}>
        <ul className="dask-offload-jobs" aria-label={label}>
          {row.map(job => (
            <OneJob key={job.id} cluster={cluster} job={job} attention={null} />
          ))}
        </ul>
      </Folded>
    </li>
  );
}

/** `attention` is null inside a group, whose row has the explanation. */
function OneJob(props: { cluster: Cluster; job: Job; attention: Attention | null }): JSX.Element {
  const { cluster, job, attention } = props;
  const { trans } = useServices();
  const args = { name: cluster.name, job: job.id };
  const wait = job.estimated_start && formatWait(job.estimated_start, Date.now(), trans);
  const speaksForItself = job.state === 'running' && job.attention === 'none';
  return (
    <li className="dask-offload-job" aria-label={trans.__('Job %1', job.id)}>
      <div className="dask-offload-row">
        <span className="dask-offload-dot" data-state={job.state} />
        <span className="dask-offload-grow" title={job.reason ?? undefined}>
          <span className="dask-offload-job-id">{trans.__('Job %1', job.id)}</span>
          {` · ${joinFacts(describeState(job.state, trans), job.node)}`}
        </span>
        {job.state !== 'pending' && (
          <CommandButton
            look="link"
            command={CommandIDs.showLog}
            args={args}
            aria-label={trans.__('Log of job %1', job.id)}
          >
            {trans.__('Log')}
          </CommandButton>
        )}
      </div>
      {job.state !== 'pending' && !isOver(job) && job.seconds_left !== null && (
        <TimeLeft seconds={job.seconds_left} walltime={cluster.resolved?.walltime ?? null} />
      )}
      {job.gpus.map(gpu => (
        <GpuLine key={gpu.id} label={trans.__('GPU %1', gpu.id)} gpu={gpu} />
      ))}
      {attention && !speaksForItself && !job.held && (
        <Explanation attention={attention} text={job.explanation} />
      )}
      {job.state === 'pending' && wait && (
        <p className="dask-offload-muted">{trans.__('Estimated start in %1', wait)}</p>
      )}
      {job.held && (
        <div className="dask-offload-row">
          <span className="dask-offload-grow">
            {trans._n(
              'Holding %1 result, %2',
              'Holding %1 results, %2',
              job.held.results,
              formatBytes(job.held.bytes),
            )}
          </span>
          <CommandButton command={CommandIDs.release} args={args} />
        </div>
      )}
      {job.log_tail && (
        <LogTail text={job.log_tail} label={trans.__('End of the log of job %1', job.id)} />
      )}
    </li>
  );
}

function TimeLeft(props: { seconds: number; walltime: string | null }): JSX.Element {
  const { seconds, walltime } = props;
  const { trans } = useServices();
  const total = resolvedSeconds(walltime ?? '');
  return (
    <div className="dask-offload-row dask-offload-muted">
      {total > 0 && <Bar share={seconds / total} />}
      <span>{trans.__('%1 left', formatDuration(seconds, trans))}</span>
    </div>
  );
}
