/** The sidebar's list of cluster cards. */

import * as React from 'react';

import { CommandIDs } from '../commands/ids';
import { CommandButton } from './buttons';
import { Card } from './card';
import { CardViews } from './card-views';
import { useServices } from './context';
import { PanelMenu, Watched } from './dashboard';
import { Note, ProblemList } from './notes';

export function ClusterList({ views }: { views: CardViews }): JSX.Element {
  const { dashboards, model, trans } = useServices();
  const { address, cluster: selected } = dashboards;
  const { clusters, listError, siteError, site } = model;
  const error = listError ?? siteError;
  return (
    <>
      <div className="dask-offload-header">
        <h2>{trans.__('Dask Clusters')}</h2>
        <CommandButton look="icon" command={CommandIDs.create} />
        <CommandButton look="icon" command={CommandIDs.refresh} />
        <PanelMenu />
      </div>
      <div className="dask-offload-body dask-offload-cards">
        {error && (
          <Note tone="error">
            <p>{error}</p>
            {listError && !!clusters?.length && <p>{trans.__('The cards may be out of date.')}</p>}
          </Note>
        )}
        {site && site.problems.length > 0 && (
          <Note tone="warning">
            <p>{trans.__('Some settings are broken:')}</p>
            <ProblemList problems={site.problems} />
          </Note>
        )}
        {address && <Watched source={address} />}
        {clusters === null && !error && (
          <p className="dask-offload-empty" role="status">
            {trans.__('Loading…')}
          </p>
        )}
        {clusters?.length === 0 && (
          <div className="dask-offload-empty">
            <h3>{trans.__('No clusters yet')}</h3>
            <p>
              {trans.__(
                'A cluster runs your cells and Dask tasks in batch jobs, or on this machine.',
              )}
            </p>
            <CommandButton look="primary" command={CommandIDs.create}>
              {trans.__('New Cluster')}
            </CommandButton>
            <p>
              {trans.__("Then press the button in a cell's toolbar, and that cell runs there.")}
            </p>
          </div>
        )}
        {clusters?.map(cluster => (
          <Card
            key={cluster.name}
            cluster={cluster}
            isSelected={cluster === selected}
            views={views}
          />
        ))}
      </div>
    </>
  );
}
