/** The rows of notebooks whose cells run on a cluster. */

import { ReadonlyJSONObject } from '@lumino/coreutils';
import * as React from 'react';

import { Cluster, RemoteKernel } from '../api/types';
import { CommandIDs } from '../commands/ids';
import { formatBytes } from '../model/format';
import { CommandButton } from './buttons';
import { useServices } from './context';
import { Figures } from './words';

export function Kernels({ cluster }: { cluster: Cluster }): JSX.Element | null {
  const { trans } = useServices();
  return cluster.kernels.length ? (
    <ul className="dask-offload-jobs" aria-label={trans.__('Notebooks')}>
      {cluster.kernels.map(kernel => (
        <KernelRow key={kernel.id} name={cluster.name} kernel={kernel} />
      ))}
    </ul>
  ) : null;
}

/** It opens the notebook, where that can be found. `args` are those of that command. */
export function NotebookName({ args }: { args: ReadonlyJSONObject }): JSX.Element {
  const { commands } = useServices();
  return (
    <span className="dask-offload-grow dask-offload-line dask-offload-job-id">
      {commands.isEnabled(CommandIDs.openNotebook, args) ? (
        <CommandButton look="link" command={CommandIDs.openNotebook} args={args} />
      ) : (
        commands.label(CommandIDs.openNotebook, args)
      )}
    </span>
  );
}

function KernelRow({ name, kernel }: { name: string; kernel: RemoteKernel }): JSX.Element {
  const { busy, gpu_memory_bytes: onGpu, memory_bytes: memory, variables } = kernel;
  const { commands, trans } = useServices();
  const args = { name, kernel: kernel.id };
  const notebook = commands.label(CommandIDs.openNotebook, args);
  return (
    <li className="dask-offload-job dask-offload-kernel" aria-label={notebook}>
      <div className="dask-offload-row">
        <span className="dask-offload-dot" data-state={busy ? 'running' : 'stopped'} />
        <NotebookName args={args} />
        <span className="dask-offload-muted">{busy ? trans.__('Busy') : trans.__('Idle')}</span>
      </div>
      <Figures
        left={trans.__('%1 RAM', formatBytes(memory))}
        right={onGpu === null ? '' : trans.__('%1 GPU', formatBytes(onGpu))}
      />
      {kernel.processes?.map(command => (
        <div key={command} className="dask-offload-line dask-offload-muted" title={command}>
          {trans.__('Running: %1', command)}
        </div>
      ))}
      <div className="dask-offload-row dask-offload-tight">
        <span
          className="dask-offload-grow dask-offload-line dask-offload-muted"
          title={trans.__('Variables that the notebook itself does not have')}
        >
          {variables > 0 && trans._n('%1 variable', '%1 variables', variables)}
        </span>
        <CommandButton look="link" command={CommandIDs.interruptKernel} args={args} />
        <CommandButton look="link" command={CommandIDs.restartKernel} args={args} />
      </div>
    </li>
  );
}
