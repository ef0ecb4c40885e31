/** Reads the extension's JupyterLab settings. */

import { Notification } from '@jupyterlab/apputils';
import { ISettingRegistry } from '@jupyterlab/settingregistry';
import { TranslationBundle } from '@jupyterlab/translation';
import { ISignal, Signal } from '@lumino/signaling';

import { messageOf } from './api/client';
import { Layout } from './dashboard/layout';

export const PLUGIN_ID = 'dask-offload:plugin';

/** As in schema/plugin.json. */
interface Values {
  refreshSeconds: number;
  longWaitSeconds: number;
  connectKernels: boolean;
  hideClusters: boolean;
  dashboardAddress: string;
  layout: Layout;
}

/** For the moment before the settings are read, and for when they cannot be. */
const FALLBACK: Values = {
  refreshSeconds: 2,
  longWaitSeconds: 60,
  connectKernels: false,
  hideClusters: false,
  dashboardAddress: '',
  layout: { 'task-stream': { mode: 'split-right' } },
};

/** The user's settings, typed. */
export class Settings {
  /** Never rejects. */
  readonly ready: Promise<void>;

  private readonly changedSignal = new Signal<this, void>(this);
  private loaded: ISettingRegistry.ISettings | undefined;

  constructor(
    private readonly registry: ISettingRegistry | null,
    private readonly trans: TranslationBundle,
  ) {
    this.ready = this.load().catch((error: unknown) =>
      console.error(`${PLUGIN_ID} runs on default settings.`, error),
    );
  }

  get changed(): ISignal<this, void> {
    return this.changedSignal;
  }

  get<K extends keyof Values>(key: K): Values[K] {
    return (this.loaded?.composite[key] as Values[K] | undefined) ?? FALLBACK[key];
  }

  /** False, and the user is told, where it could not be saved. */
  async set<K extends keyof Values>(key: K, value: Values[K]): Promise<boolean> {
    try {
      await this.registry?.set(PLUGIN_ID, key, value);
      return this.registry !== null;
    } catch (error) {
      Notification.error(this.trans.__('The setting was not saved: %1', messageOf(error)));
      return false;
    }
  }

  private async load(): Promise<void> {
    this.loaded = await this.registry?.load(PLUGIN_ID);
    this.loaded?.changed.connect(() => this.changedSignal.emit());
    this.changedSignal.emit();
  }
}
