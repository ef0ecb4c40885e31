/** The rows of jobs on a cluster's card. */

import * as React from 'react';

import { Cluster, Job } from '../api/types';
import { CommandIDs } from '../commands/ids';
import { describeState } from '../model/describe';
import { formatDuration, formatWait } from '../model/format';
import { JobRow, JobRows, listIds, poolGpus } from '../model/jobs';
import { isOver } from '../model/rules';
import { CommandButton } from './buttons';
import { systemOf } from '../model/systems';
import { useServices } from './context';
import { Folded } from './folded';
import { GpuLine } from './gpus';
import { Explanation, LogTail } from './notes';
import { Said } from './notices';
import { Figures } from './words';

export function Jobs(props: { cluster: Cluster; rows: JobRows; said: Said }): JSX.Element {
  const { cluster, rows, said } = props;
  const { current, more, earlier } = rows;
  const { trans } = useServices();
  const hidden = more.reduce((sum, row) => sum + row.length, 0);
  return (
    <>
      {cluster.stale && current.length > 0 && (
        <p className="dask-offload-muted">
          {trans.__('As %1 last reported:', systemOf(cluster.resolved?.kind).name)}
        </p>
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

function JobList(props: { cluster: Cluster; rows: JobRow[]; said: Said }): JSX.Element {
  const { cluster, rows, said } = props;
  const { trans } = useServices();
  return (
    <ul className="dask-offload-jobs" aria-label={trans.__('Jobs')} data-stale={cluster.stale}>
      {rows.map(row => {
        const [job] = row;
        return row.length > 1 ? (
          <LikeJobs
            key={`${job.state} ${job.state === 'running' ? '' : job.explanation}`}
            {...{ cluster, row, said }}
          />
        ) : (
          <OneJob key={job.id} {...{ cluster, job, said }} />
        );
      })}
    </ul>
  );
}

function LikeJobs(props: { cluster: Cluster; row: JobRow; said: Said }): JSX.Element {
  const { cluster, row, said } = props;
  const { trans } = useServices();
  const [first] = row;
  const { state } = first;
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
      <Why cluster={cluster} job={first} said={said} />
      {wait && (
        <p className="dask-offload-muted">{trans.__('Estimated first start in %1', wait)}</p>
      )}
      <Folded summary={listIds(row)}>
        <ul className="dask-offload-jobs" aria-label={label}>
          {row.map(job => (
            <OneJob
              key={job.id}
              cluster={cluster}
              job={job}
              said={{ ...said, sentence: first.explanation }}
            />
          ))}
        </ul>
      </Folded>
    </li>
  );
}

function OneJob(props: { cluster: Cluster; job: Job; said: Said }): JSX.Element {
  const { cluster, job, said } = props;
  const { trans } = useServices();
  const args = { name: cluster.name, job: job.id };
  const wait = job.estimated_start && formatWait(job.estimated_start, Date.now(), trans);
  const left = job.state !== 'pending' && !isOver(job) ? job.seconds_left : null;
  return (
    <li className="dask-offload-job" aria-label={trans.__('Job %1', job.id)}>
      <div className="dask-offload-row">
        <span className="dask-offload-dot" data-state={job.state} />
        <span className="dask-offload-grow" title={job.reason ?? undefined}>
          <span className="dask-offload-job-id">{trans.__('Job %1', job.id)}</span>
          {` · ${describeState(job.state, trans)}`}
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
      {job.node && (
        <Figures
          left={job.node}
          right={left === null ? '' : trans.__('%1 left', formatDuration(left, trans))}
        />
      )}
      {job.gpus.map(gpu => (
        <GpuLine key={gpu.id} label={trans.__('GPU %1', gpu.id)} gpu={gpu} />
      ))}
      {!job.held && <Why cluster={cluster} job={job} said={said} />}
      {job.state === 'pending' && wait && (
        <p className="dask-offload-muted">{trans.__('Estimated start in %1', wait)}</p>
      )}
      {job.log_tail && job.log_tail !== said.logTail && (
        <LogTail text={job.log_tail} label={trans.__('End of the log of job %1', job.id)} />
      )}
    </li>
  );
}

/** Why a job is as it is, unless that is plain or the card has said it. */
function Why({
  cluster,
  job,
  said,
}: {
  cluster: Cluster;
  job: Job;
  said: Said;
}): JSX.Element | null {
  const isPlain = job.state === 'running' && job.attention === 'none';
  if (isPlain || said.sentence.includes(job.explanation)) {
    return null;
  }
  // A card says once who needs to act, and a stopped cluster asks nothing of anyone.
  const isQuiet = job.attention === cluster.attention || cluster.state === 'stopped';
  return <Explanation attention={isQuiet ? 'none' : job.attention} text={job.explanation} />;
}
