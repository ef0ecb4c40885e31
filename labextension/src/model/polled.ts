/** The base of the models that poll the server. */

import { IDisposable } from '@lumino/disposable';
import { Poll } from '@lumino/polling';
import { ISignal, Signal } from '@lumino/signaling';

/** A model that one poll keeps up to date, and that tells its views of each change. */
export abstract class PolledModel implements IDisposable {
  protected readonly changedSignal = new Signal<this, void>(this);
  protected abstract readonly poll: Poll;

  get changed(): ISignal<this, void> {
    return this.changedSignal;
  }

  get isDisposed(): boolean {
    return this.poll.isDisposed;
  }

  dispose(): void {
    this.poll.dispose();
    Signal.clearData(this);
  }
}

/** One that is polled only while its view is in sight. */
export abstract class ViewedModel extends PolledModel {
  protected readonly poll: Poll;

  /** `interval` is in milliseconds. */
  constructor(name: string, interval: number) {
    super();
    this.poll = new Poll({
      auto: false,
      name: `dask-offload:${name}`,
      factory: () => this.refresh(),
      frequency: { interval },
    });
  }

  setSeen(seen: boolean): void {
    void (seen ? this.poll.start() : this.poll.stop());
  }

  protected abstract refresh(): Promise<void>;
}
