/** The question that comes before something is lost. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import * as React from 'react';

/** Whether to go on. With nothing to lose, it asks nothing. */
export async function confirm(title: string, losses: string[], label: string): Promise<boolean> {
  if (!losses.length) {
    return true;
  }
  const body = (
    <div className="dask-offload-question dask-offload-losses">
      {losses.map((loss, index) => (
        <p key={index}>{loss}</p>
      ))}
    </div>
  );
  const buttons = [Dialog.cancelButton(), Dialog.warnButton({ label })];
  return (await showDialog({ title, body, buttons, defaultButton: 0 })).button.accept;
}
