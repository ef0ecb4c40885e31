/** The cells that notebooks have sent to the background. A card shows them even while it is folded. */

import * as React from 'react';

import { Cluster } from '../api/types';
import { CommandIDs } from '../commands/ids';
import { describeProgress, Queue, queuesOf } from '../model/background';
import { CommandButton } from './buttons';
import { useServices } from './context';
import { NotebookName } from './kernels';
import { Words } from './words';

export function BackgroundCells({ cluster }: { cluster: Cluster }): JSX.Element | null {
  const { trans } = useServices();
  const queues = queuesOf(cluster);
  return queues.length ? (
    <ul className="dask-offload-jobs" aria-label={trans.__('Cells in the background')}>
      {queues.map(cells => (
        <QueueRow key={cells[0].queue} name={cluster.name} cells={cells} />
      ))}
    </ul>
  ) : null;
}

function QueueRow({ name, cells }: { name: string; cells: Queue }): JSX.Element {
  const { trans } = useServices();
  const [{ id, is_alone: isAlone, queue, state }] = cells;
  return (
    <li className="dask-offload-job dask-offload-kernel">
      <div className="dask-offload-row">
        <span className="dask-offload-dot" data-state={state === 'running' ? state : 'pending'} />
        <NotebookName args={{ name, cell: id }} />
        <CommandButton look="link" command={CommandIDs.cancelCells} args={{ name, queue }}>
          {cells.length > 1 ? trans.__('Cancel All') : trans.__('Cancel')}
        </CommandButton>
      </div>
      {cells.map(cell => (
        <div key={cell.id}>
          <p className="dask-offload-line dask-offload-source" title={cell.title}>
            [{cell.number}] {cell.title}
          </p>
          <p className="dask-offload-muted">
            <Words text={describeProgress(cell, trans)} />
          </p>
        </div>
      ))}
      {isAlone && (
        <p>
          {trans.__(
            "Its notebook's kernel has ended. To take it over, run %1 there.",
            '%offload attach',
          )}
        </p>
      )}
    </li>
  );
}
