/** The card that shows one cluster in the sidebar. */

import * as React from 'react';

import { Cluster } from '../api/types';
import { CARD_CONTEXT_MENU, CARD_MENU, CommandIDs } from '../commands/ids';
import { describeJobSize, describePlace, describeState } from '../model/describe';
import { describeTotal, describeUsage, describeWorkers, headline } from '../model/describe';
import { formatDuration } from '../model/format';
import { arrangeJobs } from '../model/jobs';
import { isAtRest, isLive, isReadable, stopsSoon } from '../model/rules';
import { CommandButton, createMenu, MenuButton } from './buttons';
import { useServices } from './context';
import { Jobs } from './jobs';
import { Explanation, LogTail, Note, ProblemList } from './notes';
import { Runs } from './runs';
import { ScalingEditor } from './scaling';

/** What the panel keeps of how its cards are shown, since commands change it too. */
export interface CardViews {
  isSeen: boolean;
  /** The cluster whose scaling is being edited. */
  scaling: string | null;
  openRuns: ReadonlySet<string>;
  closeScaling: () => void;
  showRuns: (cluster: string, isOpen: boolean) => void;
}

export function Card(props: {
  cluster: Cluster;
  isSelected: boolean;
  views: CardViews;
}): JSX.Element {
  const { cluster, isSelected, views } = props;
  const { name, holder, resolved, state, log_tail: tail } = cluster;
  const { commands, dashboards, model, trans } = useServices();
  const refusal = model.refusal(name);
  const rows = arrangeJobs(cluster.jobs);
  const sentence = headline(cluster, rows.current);
  const total = describeTotal(cluster, trans);
  const jobShowsTail =
    cluster.jobs.some(job => job.log_tail === tail) && rows.current.some(([job]) => job.log_tail);

  const onClick = ({ target }: React.MouseEvent): void => {
    // Stopping one cluster must not take the plots away from another.
    if (!(target as Element).closest('button, details, form')) {
      dashboards.select({ name });
    }
  };
  const onContextMenu = (event: React.MouseEvent): void => {
    // Text that is typed or copied keeps the usual menu.
    if (!event.shiftKey && !(event.target as Element).closest('form, pre')) {
      event.preventDefault();
      event.stopPropagation();
      createMenu(commands, CARD_CONTEXT_MENU, { name }).open(event.clientX, event.clientY);
    }
  };

  return (
    <section
      className="dask-offload-card"
      aria-label={name}
      aria-current={isSelected}
      data-name={name}
      tabIndex={-1}
      onClick={onClick}
      onContextMenu={onContextMenu}
    >
      <div className="dask-offload-row dask-offload-grip">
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
        <div className="dask-offload-muted dask-offload-grip">
          <p>{describePlace(resolved, trans)}</p>
          <p>{describeJobSize(resolved, trans)}</p>
          {!isAtRest(cluster) && (
            <p title={cluster.connection?.address}>{describeWorkers(cluster, trans)}</p>
          )}
          {total && <p>{total}</p>}
        </div>
      )}
      <Explanation {...sentence} />
      {tail && !jobShowsTail && <LogTail text={tail} label={trans.__('End of the log')} />}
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
      <StaleModules cluster={cluster} />
      <Jobs cluster={cluster} rows={rows} said={sentence.attention} />
      <Footnotes cluster={cluster} />
      {views.scaling === name && resolved ? (
        <ScalingEditor name={name} scaling={resolved.scaling} onClose={views.closeScaling} />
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
      <Runs
        cluster={cluster}
        isOpen={views.openRuns.has(name)}
        isSeen={views.isSeen}
        onToggle={isOpen => views.showRuns(name, isOpen)}
      />
    </section>
  );
}

const MOST_MODULES_NAMED = 3;

function StaleModules({ cluster }: { cluster: Cluster }): JSX.Element | null {
  const { trans } = useServices();
  const { name, stale_modules: modules } = cluster;
  const named = modules.slice(0, MOST_MODULES_NAMED).join(', ');
  const rest = modules.length - MOST_MODULES_NAMED;
  return modules.length ? (
    <Note tone="warning">
      <p title={modules.join(', ')}>
        {trans.__(
          'The workers run code from before your edits to %1.',
          rest > 0 ? trans.__('%1 and %2 more', named, rest) : named,
        )}
      </p>
      <CommandButton command={CommandIDs.reload} args={{ name }} />
    </Note>
  ) : null;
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
    : [
        CommandIDs.insertCode,
        CommandIDs.openLayout,
        CommandIDs.openPlot,
        CommandIDs.scale,
        CommandIDs.stop,
      ];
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
