/** The part of a card that unfolds. */

import * as React from 'react';

import { Cluster } from '../api/types';
import { CommandIDs } from '../commands/ids';
import { describeFacts } from '../model/describe';
import { formatDuration } from '../model/format';
import { sentenceOf } from '../model/glance';
import { arrangeJobs } from '../model/jobs';
import { isAtRest, isReadable } from '../model/rules';
import { CommandButton } from './buttons';
import { CardViews } from './card-views';
import { useServices } from './context';
import { Jobs } from './jobs';
import { Kernels } from './kernels';
import { Said } from './notices';
import { Runs } from './runs';
import { Remarks, Words } from './words';

/** The message of a cluster that the user stopped, which says no more than its state. */
const STOPPED = 'Stopped.';

export function Details(props: { cluster: Cluster; said: Said; views: CardViews }): JSX.Element {
  const { cluster, said, views } = props;
  const { name, stops_in_seconds: stopsIn } = cluster;
  const { trans } = useServices();
  const quotesJob = cluster.message_parts?.some(part => part.code === 'job_explanation');
  const sentence = sentenceOf(cluster);
  const isNews = !said.sentence && !quotesJob && sentence !== STOPPED;
  return (
    <>
      {isReadable(cluster) && <Actions cluster={cluster} />}
      <Kernels cluster={cluster} />
      <dl className="dask-offload-facts" title={cluster.connection?.address}>
        {describeFacts(cluster, trans).map(([label, ...lines]) => (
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
      <Jobs cluster={cluster} rows={arrangeJobs(cluster.jobs)} said={said} />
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
