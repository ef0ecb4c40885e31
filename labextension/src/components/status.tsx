/** The item in JupyterLab's status bar. */

import * as React from 'react';

import { CommandIDs } from '../commands/ids';
import { describeHoldings } from '../model/describe';
import { Services } from './context';
import { clustersIcon } from './icons';
import { WatchedWidget } from './watched';

/** Shows in the status bar that the user has jobs. It is empty while there are none. */
export class JobsStatus extends WatchedWidget {
  constructor(private readonly services: Services) {
    super();
    this.addClass('dask-offload-status');
    services.model.changed.connect(() => this.update());
  }

  protected render(): JSX.Element | null {
    const { commands, model, trans } = this.services;
    const text = describeHoldings(model.clusters ?? [], trans);
    if (!text) {
      return null;
    }
    const shown = model.listError ? trans.__('%1 (last known)', text) : text;
    const label = trans.__('Dask jobs: %1', shown);
    return (
      <button
        type="button"
        title={label}
        aria-label={label}
        onClick={() => void commands.execute(CommandIDs.showPanel)}
      >
        <clustersIcon.react tag="span" width="14px" height="14px" />
        {shown}
      </button>
    );
  }

  protected onSeenChanged(seen: boolean): void {
    // Also while it is empty: a cell or a terminal can start a cluster at any time.
    this.services.model.watch(this, seen ? 'slow' : null);
  }
}
