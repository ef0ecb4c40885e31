import * as React from 'react';

import { Cluster } from '../api/types';
import { CARD_MENU, CommandIDs } from '../commands/ids';
import { describeJobSize, describePlace, describeState } from '../model/describe';
import { describeUsage, describeWorkers, headline } from '../model/describe';
import { formatDuration } from '../model/format';
import { isAtRest, isLive, isReadable, stopsSoon } from '../model/rules';
import { CommandButton, MenuButton } from './buttons';
import { useServices } from './context';
import { Jobs } from './jobs';
import { Explanation, LogTail, Note, ProblemList } from './notes';
import { ScalingEditor } from './scaling';

export function Card(props: {
  cluster: Cluster;
  isScaling: boolean;
  onScalingClosed: () => void;
}): JSX.Element {
  const { cluster, isScaling, onScalingClosed } = props;
  const { name, holder, resolved, state } = cluster;
  const { model, trans } = useServices();
  const refusal = model.refusal(name);
  return (
    <section className="dask-offload-card" aria-label={name} data-name={name} tabIndex={-1}>
      <div className="dask-offload-row">
        <span className="dask-offload-dot" data-state={state} />
        <h3 className="dask-offload-grow" title={name}>
          {name}
        </h3>
        <span className="dask-offload-muted" role="status">
          {describeState(state, trans)}
        </span>
        <MenuButton
          label={trans.__('More actions for %1', name)}
          groups={CARD_MENU}
          args={{ name }}
        />
      </div>
      {resolved && (
        <div className="dask-offload-muted">
          <p>{describePlace(resolved, trans)}</p>
          <p>{describeJobSize(resolved, trans)}</p>
          {!isAtRest(cluster) && <p>{describeWorkers(cluster, trans)}</p>}
        </div>
      )}
      <Explanation {...headline(cluster)} />
      {cluster.log_tail && <LogTail text={cluster.log_tail} label={trans.__('End of the log')} />}
      {holder && (
        <Note tone="info">
          {trans.__('Another Jupyter server runs it: %1. Change it there.', holder)}
        </Note>
      )}
      {cluster.warnings.map((warning, index) => (
        <Note key={index} tone="warning">
          {warning}
        </Note>
      ))}
      <Jobs cluster={cluster} />
      <Footnotes cluster={cluster} />
      {isScaling && resolved ? (
        <ScalingEditor name={name} scaling={resolved.scaling} onClose={onScalingClosed} />
      ) : (
        <>
          {refusal.length > 0 && (
            <Note tone="error" onDismiss={() => model.dismissRefusal(name)}>
              <ProblemList problems={refusal} />
            </Note>
          )}
          {isReadable(cluster) && <Actions cluster={cluster} />}
        </>
      )}
    </section>
  );
}

function Footnotes({ cluster }: { cluster: Cluster }): JSX.Element | null {
  const { trans } = useServices();
  const lines = describeUsage(cluster.usage, trans);
  const isAnnounced = stopsSoon(cluster) && cluster.warnings.length > 0;
  if (cluster.stops_in_seconds !== null && !isAnnounced) {
    const time = formatDuration(cluster.stops_in_seconds, trans);
    lines.push(trans.__('Stops in %1 if it stays idle', time));
  }
  return lines.length ? (
    <div className="dask-offload-muted">
      {lines.map(line => (
        <p key={line}>{line}</p>
      ))}
    </div>
  ) : null;
}

function Actions({ cluster }: { cluster: Cluster }): JSX.Element {
  const args = { name: cluster.name };
  const commands = isAtRest(cluster)
    ? [CommandIDs.start, CommandIDs.edit]
    : [CommandIDs.insertCode, CommandIDs.scale, CommandIDs.stop];
  return (
    <div className="dask-offload-actions">
      {commands.map((command, index) => (
        <CommandButton
          key={command}
          command={command}
          args={args}
          look={index === 0 && isLive(cluster) ? 'primary' : 'plain'}
        />
      ))}
    </div>
  );
}
