/** Copies code to the clipboard. */

import { Dialog, Notification, showDialog } from '@jupyterlab/apputils';
import { TranslationBundle } from '@jupyterlab/translation';
import * as React from 'react';

/** Copy code, or show it where the browser keeps the clipboard shut, as on plain HTTP. */
export async function copyCode(code: string, trans: TranslationBundle): Promise<void> {
  try {
    await navigator.clipboard.writeText(code);
    Notification.success(trans.__('The code is on the clipboard.'), { autoClose: 3000 });
  } catch {
    void showDialog({
      title: trans.__('Copy this code'),
      body: (
        <textarea
          className="dask-offload-code"
          aria-label={trans.__('Code')}
          cols={70}
          rows={16}
          readOnly
          value={code}
          onFocus={event => event.target.select()}
        />
      ),
      focusNodeSelector: 'textarea',
      buttons: [Dialog.cancelButton({ label: trans.__('Close') })],
    });
  }
}
