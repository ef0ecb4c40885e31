/** The sidebar's controls for dashboards and their plots. */

import * as React from 'react';

import { CommandIDs, PANEL_MENU } from '../commands/ids';
import { addressLabel } from '../dashboard/address';
import { CommandButton, MenuButton } from './buttons';
import { useServices } from './context';
import { Note } from './notes';

export function PanelMenu(): JSX.Element {
  const { trans } = useServices();
  const label = trans.__('Dashboard and settings');
  return <MenuButton label={label} groups={PANEL_MENU} args={{ isPalette: true }} />;
}

/** What the plots show where no card says so, and the buttons that open them. */
export function Watched({ source }: { source: string }): JSX.Element {
  const { dashboards, trans } = useServices();
  const forget = dashboards.selection.address ? () => dashboards.select({}) : undefined;
  return (
    <Note tone="info" onDismiss={forget}>
      <p>{trans.__('Plots show %1', addressLabel(source))}</p>
      <div className="dask-offload-actions">
        <CommandButton command={CommandIDs.openLayout} />
        <CommandButton command={CommandIDs.openPlot} />
        <CommandButton command={CommandIDs.watchAddress} args={{ isShort: true }} />
      </div>
    </Note>
  );
}

/** The whole panel, where the clusters are hidden. */
export function DashboardControls(): JSX.Element {
  const { dashboards, trans } = useServices();
  const source = dashboards.address ?? dashboards.cluster?.name;
  return (
    <>
      <div className="dask-offload-header">
        <h2>{trans.__('Dask Dashboard')}</h2>
        <PanelMenu />
      </div>
      <div className="dask-offload-body">
        {source ? (
          <Watched source={source} />
        ) : (
          <div className="dask-offload-empty">
            <h3>{trans.__('No dashboard yet')}</h3>
            <p>{trans.__('Make a Dask client in a notebook, and watch its plots beside it.')}</p>
            <CommandButton look="primary" command={CommandIDs.watchAddress}>
              {trans.__('Watch Dashboard…')}
            </CommandButton>
          </div>
        )}
      </div>
    </>
  );
}
