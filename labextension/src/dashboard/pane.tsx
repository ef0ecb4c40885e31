/** The main-area widget that frames one plot. */

import * as React from 'react';

import { CommandIDs } from '../commands/ids';
import { CommandButton } from '../components/buttons';
import { Services, ServicesContext } from '../components/context';
import { plotIcon } from '../components/icons';
import { WatchedWidget } from '../components/watched';
import { joinFacts } from '../model/format';
import { canChange, isAtRest } from '../model/rules';
import { addressLabel, urlOf } from './address';
import { plotLabel } from './plots';

/** All that a plot or a login needs. Another site's page may not lead JupyterLab's tab away. */
const OTHER_SITE = 'allow-scripts allow-same-origin allow-forms allow-popups allow-downloads';

/** One plot of whichever cluster is selected. */
export class PlotPane extends WatchedWidget {
  /** An open plot costs the scheduler work, so one behind another tab waits to be looked at. */
  private wasSeen = false;

  constructor(
    readonly plot: string,
    private readonly services: Services,
  ) {
    super();
    this.id = `dask-offload-plot-${plot}`;
    this.addClass('dask-offload-pane');
    this.node.tabIndex = -1;
    this.title.icon = plotIcon;
    this.title.closable = true;
    services.dashboards.changed.connect(this.follow);
    this.follow();
  }

  override dispose(): void {
    this.services.dashboards.changed.disconnect(this.follow);
    super.dispose();
  }

  protected render(): JSX.Element {
    const { dashboards, trans } = this.services;
    const { current } = dashboards;
    if (current === null || !this.wasSeen) {
      return this.say(trans.__('Loading…'));
    }
    if (typeof current === 'string') {
      return this.say(current);
    }
    const path = current.plots.find(({ id }) => id === this.plot)?.path;
    if (!path) {
      return this.say(trans.__('This scheduler has no plot named %1.', plotLabel(this.plot)));
    }
    return (
      <iframe
        key={current.start}
        title={this.title.label}
        {...(current.isDirect && { sandbox: OTHER_SITE, referrerPolicy: 'no-referrer' })}
        src={urlOf(current, path)}
      />
    );
  }

  protected onSeenChanged(seen: boolean): void {
    this.wasSeen ||= seen;
    this.services.dashboards.watch(this, seen);
    this.update();
  }

  protected override onActivateRequest(): void {
    this.node.focus();
  }

  protected override onCloseRequest(): void {
    this.dispose();
  }

  private say(text: string): JSX.Element {
    const { cluster } = this.services.dashboards;
    return (
      <ServicesContext.Provider value={this.services}>
        <div className="dask-offload-empty">
          <p role="status">{text}</p>
          {cluster && isAtRest(cluster) && canChange(cluster) && (
            <CommandButton command={CommandIDs.start} args={{ name: cluster.name }} />
          )}
        </div>
      </ServicesContext.Provider>
    );
  }

  private readonly follow = (): void => {
    const { address, cluster } = this.services.dashboards;
    const source = address ? addressLabel(address) : cluster?.name;
    this.title.label = this.title.caption = joinFacts(plotLabel(this.plot), source);
    this.update();
  };
}
