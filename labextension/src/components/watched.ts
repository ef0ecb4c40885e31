/** The base of widgets that poll only while they are visible. */

import { ReactWidget } from '@jupyterlab/ui-components';
import { Message } from '@lumino/messaging';

/** A widget that tells whether it is in sight, so that its poll can rest while it is not. */
export abstract class WatchedWidget extends ReactWidget {
  private readonly report = (): void => this.onSeenChanged(this.isVisible && !document.hidden);

  protected abstract onSeenChanged(seen: boolean): void;

  protected override onAfterAttach(message: Message): void {
    super.onAfterAttach(message);
    document.addEventListener('visibilitychange', this.report);
    this.report();
  }

  protected override onBeforeDetach(message: Message): void {
    document.removeEventListener('visibilitychange', this.report);
    this.onSeenChanged(false);
    super.onBeforeDetach(message);
  }

  protected override onAfterShow(): void {
    this.report();
  }

  protected override onAfterHide(): void {
    this.report();
  }
}
