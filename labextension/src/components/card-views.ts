/** How each card is shown. It lives outside the cards, since commands change it too. */

import { ClusterModel } from '../model/clusters';
import { gistOf } from '../model/glance';

export class CardViews {
  /** Whether the panel is in sight. */
  isSeen = false;
  /** The cluster whose scaling is being edited. */
  scaling: string | null = null;

  private readonly open = new Set<string>();
  private readonly openRuns = new Set<string>();
  private readonly dismissed = new Map<string, string[]>();

  constructor(
    private readonly model: ClusterModel,
    private readonly redraw: () => void,
  ) {
    // A warning that has gone is news when it comes back.
    model.changed.connect(() => {
      for (const [name, gists] of this.dismissed) {
        const current = model.find(name)?.warnings.map(gistOf) ?? [];
        const kept = gists.filter(gist => current.includes(gist));
        this.dismissed.set(name, kept);
      }
    });
  }

  isOpen(cluster: string): boolean {
    return this.open.has(cluster);
  }

  unfold(cluster: string, isOpen: boolean): void {
    this.open[isOpen ? 'add' : 'delete'](cluster);
    this.redraw();
  }

  showsRuns(cluster: string): boolean {
    return this.openRuns.has(cluster);
  }

  showRuns(cluster: string, isOpen: boolean): void {
    this.openRuns[isOpen ? 'add' : 'delete'](cluster);
    this.unfold(cluster, isOpen || this.isOpen(cluster));
  }

  /** Open the counts on that card, or with null close them. */
  scale(cluster: string | null): void {
    const concerned = cluster ?? this.scaling;
    this.scaling = cluster;
    if (concerned !== null) {
      this.model.dismissRefusal(concerned);
    }
    this.redraw();
  }

  isDismissed(cluster: string, warning: string): boolean {
    return this.dismissed.get(cluster)?.includes(gistOf(warning)) ?? false;
  }

  dismiss(cluster: string, warning: string): void {
    this.dismissed.set(cluster, [...(this.dismissed.get(cluster) ?? []), gistOf(warning)]);
    this.redraw();
  }
}
