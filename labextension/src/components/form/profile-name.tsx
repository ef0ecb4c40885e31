/** The dialog that asks for a profile's name. */

import { Dialog, showDialog } from '@jupyterlab/apputils';
import { TranslationBundle } from '@jupyterlab/translation';
import * as React from 'react';

import { Problem } from '../../api/types';
import { Messages } from '../controls';

const ID = 'dask-offload-profile-name';

/** `problems` are those of the name that was given last. Null where the user cancels. */
export async function askProfileName(
  proposed: string,
  problems: Problem[],
  trans: TranslationBundle,
): Promise<string | null> {
  let name = proposed;
  const { button } = await showDialog({
    title: trans.__('Save as Profile'),
    body: (
      <div className="dask-offload-question">
        <label htmlFor={ID}>{trans.__('Profile name')}</label>
        <input
          id={ID}
          className="jp-mod-styled"
          autoComplete="off"
          defaultValue={proposed}
          aria-invalid={problems.length > 0}
          aria-describedby={`${ID}-messages`}
          onChange={event => (name = event.target.value)}
          onFocus={event => event.target.select()}
        />
        <Messages id={`${ID}-messages`} problems={problems} />
      </div>
    ),
    focusNodeSelector: 'input',
    buttons: [Dialog.cancelButton(), Dialog.okButton({ label: trans.__('Save') })],
  });
  return button.accept ? name.trim() : null;
}
