import * as React from 'react';

import { Attention, Cluster, Job } from '../api/types';
import { CommandIDs } from '../commands/ids';
import { describeState, headline } from '../model/describe';
import { formatBytes, formatDuration, formatWait, joinFacts } from '../model/format';
import { resolvedSeconds } from '../model/format';
import { isOver, splitJobs } from '../model/rules';
import { CommandButton } from './buttons';
import { useServices } from './context';
import { Explanation, LogTail } from './notes';

export function Jobs({ cluster }: { cluster: Cluster }): JSX.Element {
  const { trans } = useServices();
  const { current, more, earlier } = splitJobs(cluster.jobs);
  return (
    <>
      {cluster.stale && current.length > 0 && (
        <p className="dask-offload-muted">{trans.__('As Slurm last reported:')}</p>
      )}
      {current.length > 0 && <JobList cluster={cluster} jobs={current} />}
      {more.length > 0 && (
        <Folded summary={trans._n('%1 more job', '%1 more jobs', more.length)}>
          <JobList cluster={cluster} jobs={more} />
        </Folded>
      )}
      {earlier.length > 0 && (
        <Folded summary={trans._n('%1 earlier job', '%1 earlier jobs', earlier.length)}>
          <JobList cluster={cluster} jobs={earlier} />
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

function JobList({ cluster, jobs }: { cluster: Cluster; jobs: Job[] }): JSX.Element {
  const { trans } = useServices();
  const said = headline(cluster).attention;
  return (
    <ul className="dask-offload-jobs" aria-label={trans.__('Jobs')} data-stale={cluster.stale}>
      {jobs.map(job => {
        // A card says once who needs to act, and a stopped cluster asks nothing of anyone.
        const isQuiet = job.attention === said || cluster.state === 'stopped';
        const attention = isQuiet ? 'none' : job.attention;
        return <JobRow key={job.id} cluster={cluster} job={job} attention={attention} />;
      })}
    </ul>
  );
}

function JobRow(props: { cluster: Cluster; job: Job; attention: Attention }): JSX.Element {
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
      {!speaksForItself && !job.held && (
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
      {job.log_tail && job.log_tail !== cluster.log_tail && (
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
      {total > 0 && (
        <span className="dask-offload-bar" aria-hidden>
          <span style={{ width: `${Math.min(100, (100 * seconds) / total)}%` }} />
        </span>
      )}
      <span>{trans.__('%1 left', formatDuration(seconds, trans))}</span>
    </div>
  );
}
