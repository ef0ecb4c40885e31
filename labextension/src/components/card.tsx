/** The card that shows one cluster in the sidebar. At rest it is three lines. */

import { caretDownIcon, caretRightIcon } from '@jupyterlab/ui-components';
import * as React from 'react';

import { Cluster } from '../api/types';
import { CARD_MENU, CommandIDs } from '../commands/ids';
import { describeState } from '../model/describe';
import { glance } from '../model/glance';
import { isAtRest, isReadable } from '../model/rules';
import { BackgroundCells } from './background';
import { CommandButton, createMenu, IconButton, MenuButton } from './buttons';
import { CardViews } from './card-views';
import { useServices } from './context';
import { Details } from './details';
import { Bar } from './gpus';
import { Notices, useNotices } from './notices';
import { ScalingEditor } from './scaling';

export function Card(props: {
  cluster: Cluster;
  isSelected: boolean;
  views: CardViews;
}): JSX.Element {
  const { cluster, isSelected, views } = props;
  const { name, resolved, state } = cluster;
  const { commands, dashboards, trans } = useServices();
  const isOpen = views.isOpen(name);
  const notices = useNotices(cluster, views);

  const onClick = ({ target }: React.MouseEvent): void => {
    // Stopping one cluster must not take the plots away from another.
    if (!(target as Element).closest('button, details, form')) {
      dashboards.select({ name });
    }
  };
  const onContextMenu = (event: React.MouseEvent): void => {
    // Text that is typed or copied keeps the usual menu.
    if (!event.shiftKey && !(event.target as Element).closest('form, .dask-offload-code')) {
      event.preventDefault();
      event.stopPropagation();
      createMenu(commands, CARD_MENU, { name }).open(event.clientX, event.clientY);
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
      <div>
        <div className="dask-offload-title dask-offload-grip">
          <IconButton
            icon={isOpen ? caretDownIcon : caretRightIcon}
            label={trans.__('Details of %1', name)}
            aria-expanded={isOpen}
            onClick={() => views.unfold(name, !isOpen)}
          />
          <h3 className="dask-offload-grow dask-offload-line" title={name}>
            {name}
          </h3>
          <span className="dask-offload-dot" data-state={state} />
          <span className="dask-offload-muted" role="status">
            {describeState(state, trans)}
          </span>
          <MenuButton
            label={trans.__('More actions for %1', name)}
            groups={CARD_MENU}
            args={{ name }}
          />
        </div>
        {isReadable(cluster) && <AtAGlance cluster={cluster} />}
      </div>
      <Notices cluster={cluster} notices={notices} views={views} />
      {views.scaling === name && resolved && (
        <ScalingEditor name={name} resolved={resolved} onClose={() => views.scale(null)} />
      )}
      <BackgroundCells cluster={cluster} />
      {isOpen && <Details cluster={cluster} said={notices} views={views} />}
    </section>
  );
}

function AtAGlance({ cluster }: { cluster: Cluster }): JSX.Element {
  const { trans } = useServices();
  const { holds, time, shareLeft } = glance(cluster, Date.now(), trans);
  const command = isAtRest(cluster) ? CommandIDs.start : CommandIDs.stop;
  return (
    <div className="dask-offload-glance dask-offload-grip">
      <p className="dask-offload-line" title={holds}>
        {holds}
      </p>
      <div className="dask-offload-row">
        <div className="dask-offload-grow">
          <p className="dask-offload-line dask-offload-muted" title={time}>
            {time}
          </p>
          {shareLeft !== null && <Bar share={shareLeft} />}
        </div>
        {/* Keyed, so that a second press of Enter on Start does not land on Stop. */}
        <CommandButton key={command} command={command} args={{ name: cluster.name }} />
      </div>
    </div>
  );
}
