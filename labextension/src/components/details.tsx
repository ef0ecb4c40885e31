/** The part of a card that unfolds. */

import * as React from 'react';

import { Cluster, PoolStatus } from '../api/types';
import { CommandIDs } from '../commands/ids';
import { describeFacts, describePool, Fact } from '../model/describe';
import { formatDuration } from '../model/format';
import { sentenceOf } from '../model/glance';
import { arrangeJobs } from '../model/jobs';
import { hasPools, poolsOf } from '../model/pools';
import { isAtRest, isReadable } from '../model/rules';
import { CommandButton } from './buttons';
import { CardViews } from './card-views';
import { useServices } from './context';
import { Jobs } from './jobs';
import { Kernels } from './kernels';
import { Explanation } from './notes';
import { Said } from './notices';
import { Runs } from './runs';
import { Remarks, Words } from './words';

/** The message of a cluster that the user stopped, which says no more than its state. */
const STOPPED = 'Stopped.';

export function Details(props: { cluster: Cluster; said: Said; views: CardViews }): JSX.Element {
  const { cluster, said, views } = props;
  const { name, stops_in_seconds: stopsIn } = cluster;
  const { trans } = useServices();
  const quotesJob = cluster.message_parts.some(part => part.code === 'job_explanation');
  const sentence = sentenceOf(cluster);
  const isNews = !said.sentence && !quotesJob && sentence !== STOPPED;
  return (
    <>
      {isReadable(cluster) && <Actions cluster={cluster} />}
      <Kernels cluster={cluster} />
      <Facts facts={describeFacts(cluster, trans)} title={cluster.connection?.address} />
      {hasPools(cluster) ? (
        cluster.pools.map(pool => <Pool key={pool.name} {...{ cluster, pool, said }} />)
      ) : (
        <Jobs
          cluster={cluster}
          rows={arrangeJobs(cluster.jobs, cluster.state === 'stopped')}
          said={said}
        />
      )}
      <Runs
        cluster={cluster}
        isOpen={views.showsRuns(name)}
        isSeen={views.isSeen}
        onToggle={isOpen => views.showRuns(name, isOpen)}
      />
      {/* Last, since these come and go, and then move nothing that can be pressed. */}
      <Remarks
        lines={[
          isNews && sentence,
          stopsIn !== null &&
            trans.__('Stops in %1 if it stays idle.', formatDuration(stopsIn, trans)),
          ...cluster.warnings.filter(warning => !said.warnings.includes(warning)),
        ]}
      />
    </>
  );
}

function Facts({ facts, title }: { facts: Fact[]; title?: string }): JSX.Element | null {
  if (!facts.length) {
    return null;
  }
  return (
    <dl className="dask-offload-facts" title={title}>
      {facts.map(([label, ...lines]) => (
        <React.Fragment key={label}>
          <dt>{label}</dt>
          {lines.map((line, index) => (
            <dd key={index}>
              <Words text={line} />
            </dd>
          ))}
        </React.Fragment>
      ))}
    </dl>
  );
}

function Pool(props: { cluster: Cluster; pool: PoolStatus; said: Said }): JSX.Element {
  const { cluster, pool, said } = props;
  const { trans } = useServices();
  const { resolved } = cluster;
  const asked = resolved && poolsOf(resolved).find(([name]) => name === pool.name)?.[1];
  const title = trans.__('Pool %1', pool.name);
  const jobs = cluster.jobs.filter(job => job.pool === pool.name);
  return (
    <div className="dask-offload-pool" role="group" aria-label={title}>
      <h4 className="dask-offload-line">{title}</h4>
      {asked && <Facts facts={describePool(resolved.kind, asked, pool, trans)} />}
      {pool.trouble && !sentenceOf(cluster).startsWith(`Pool ${pool.name}:`) && (
        <Explanation attention={pool.attention} text={pool.trouble} />
      )}
      <Jobs cluster={cluster} rows={arrangeJobs(jobs, cluster.state === 'stopped')} said={said} />
    </div>
  );
}

function Actions({ cluster }: { cluster: Cluster }): JSX.Element {
  const commands = isAtRest(cluster)
    ? []
    : [CommandIDs.openLayout, CommandIDs.openPlot, CommandIDs.scale, CommandIDs.release];
  return (
    <div className="dask-offload-actions dask-offload-even">
      {[CommandIDs.insertCode, CommandIDs.edit, ...commands].map(command => (
        <CommandButton key={command} command={command} args={{ name: cluster.name }} />
      ))}
    </div>
  );
}
