/** The sidebar widget. */

import * as React from 'react';

import { FormModel } from '../model/form';
import { CardViews } from './card-views';
import { Services, ServicesContext } from './context';
import { ClusterForm } from './form/form';
import { DashboardControls } from './dashboard';
import { clustersIcon } from './icons';
import { ClusterList } from './list';
import { WatchedWidget } from './watched';

/** The sidebar: the cards, or the form in their place. */
export class ClusterPanel extends WatchedWidget {
  readonly cards: CardViews;

  private currentForm: FormModel | null = null;
  private formsOpened = 0;
  private hidesClusters = false;
  /** Where the focus goes when the control that has it is removed. */
  private fallback: { cluster: string | null } | null = null;

  constructor(private readonly services: Services) {
    super();
    const { dashboards, model, trans } = services;
    this.cards = new CardViews(model, () => this.update());
    this.id = 'dask-offload-panel';
    this.addClass('dask-offload-panel');
    this.title.icon = clustersIcon;
    this.title.caption = trans.__('Dask Clusters');
    this.node.tabIndex = -1;
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', this.title.caption);
    // It changes whenever the clusters do.
    dashboards.changed.connect(() => this.cards.isSeen && this.update());
  }

  get form(): FormModel | null {
    return this.currentForm;
  }

  /** Whether the cards are what the panel shows, when it is open. */
  get showsCards(): boolean {
    return !this.currentForm && !this.hidesClusters;
  }

  hideClusters(hidden: boolean): void {
    this.hidesClusters = hidden;
    this.update();
  }

  openForm(form: FormModel): void {
    this.currentForm?.dispose();
    this.currentForm = form;
    this.formsOpened++;
    this.cards.scale(null);
    this.update();
  }

  /** Go back to the cards, with the focus on the one that is named. */
  closeForm(cluster: string | null): void {
    this.currentForm?.dispose();
    this.currentForm = null;
    this.fallback = { cluster };
    this.update();
  }

  protected render(): JSX.Element {
    this.noteFocus();
    return (
      <ServicesContext.Provider value={this.services}>
        {this.currentForm ? (
          <ClusterForm key={this.formsOpened} form={this.currentForm} />
        ) : this.hidesClusters ? (
          <DashboardControls />
        ) : (
          <ClusterList views={this.cards} />
        )}
        <AfterRender run={this.restoreFocus} />
      </ServicesContext.Provider>
    );
  }

  protected onSeenChanged(seen: boolean): void {
    const { model } = this.services;
    if (seen && !this.cards.isSeen) {
      void model.loadSite();
    }
    this.cards.isSeen = seen;
    model.watch(this, seen ? 'fast' : null);
    this.update();
  }

  protected override onActivateRequest(): void {
    if (!this.node.contains(document.activeElement)) {
      this.node.focus();
    }
  }

  private noteFocus(): void {
    const focused = document.activeElement;
    if (this.node.contains(focused)) {
      const card = focused?.closest<HTMLElement>('[data-name]');
      this.fallback ??= { cluster: card?.dataset.name ?? null };
    }
  }

  /** Stop takes the place of Start, for one, and would leave a keyboard's user nowhere. */
  private readonly restoreFocus = (): void => {
    const { fallback } = this;
    this.fallback = null;
    if (fallback && document.activeElement === document.body) {
      const cards = [...this.node.querySelectorAll<HTMLElement>('[data-name]')];
      (cards.find(card => card.dataset.name === fallback.cluster) ?? this.node).focus();
    }
  };
}

function AfterRender({ run }: { run: () => void }): null {
  React.useEffect(run);
  return null;
}
