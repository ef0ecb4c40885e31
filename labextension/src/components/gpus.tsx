/** The line and bars that show a GPU's use. */

import * as React from 'react';

import { GpuUse } from '../api/types';
import { describeGpu } from '../model/describe';
import { useServices } from './context';
import { Figures } from './words';

/** A share of a whole, for the eye only: the text beside it has the figure. */
export function Bar({ share }: { share: number }): JSX.Element {
  return (
    <span className="dask-offload-bar" aria-hidden>
      <span style={{ width: `${Math.min(100, 100 * share)}%` }} />
    </span>
  );
}

export function GpuLine({ label, gpu }: { label: string; gpu: Omit<GpuUse, 'id'> }): JSX.Element {
  const { trans } = useServices();
  const [use, memory] = describeGpu(label, gpu, trans);
  return (
    <div className="dask-offload-gpu" title={gpu.name ?? undefined}>
      <Figures left={use} right={memory} />
      {gpu.utilization !== null && <Bar share={gpu.utilization / 100} />}
    </div>
  );
}
