import * as React from 'react';

import { CommandIDs } from '../commands/ids';
import { CommandButton } from './buttons';
import { Card } from './card';
import { useServices } from './context';
import { Note, ProblemList } from './notes';

export function ClusterList(props: {
  /** The cluster whose scaling is being edited. */
  scaling: string | null;
  onScalingClosed: () => void;
}): JSX.Element {
  const { scaling, onScalingClosed } = props;
  const { model, trans } = useServices();
  const { clusters, listError, siteError, site } = model;
  const error = listError ?? siteError;
  return (
    <>
      <header className="dask-offload-header">
        <h2>{trans.__('Dask Clusters')}</h2>
        <CommandButton look="icon" command={CommandIDs.create} />
        <CommandButton look="icon" command={CommandIDs.refresh} />
      </header>
      <div className="dask-offload-body">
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
        {clusters === null && !error && (
          <p className="dask-offload-empty">{trans.__('Loading…')}</p>
        )}
        {clusters?.length === 0 && (
          <div className="dask-offload-empty">
            <h3>{trans.__('No clusters yet')}</h3>
            <p>{trans.__('A cluster runs your Dask tasks in Slurm jobs, or on this machine.')}</p>
            <CommandButton look="primary" command={CommandIDs.create}>
              {trans.__('New Cluster')}
            </CommandButton>
          </div>
        )}
        {clusters?.map(cluster => (
          <Card
            key={cluster.name}
            cluster={cluster}
            isScaling={cluster.name === scaling}
            onScalingClosed={onScalingClosed}
          />
        ))}
      </div>
    </>
  );
}
