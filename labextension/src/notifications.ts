/** Shows JupyterLab notifications when a cluster changes, or a background cell ends. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { Notification } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import { TranslationBundle } from '@jupyterlab/translation';
import { CommandRegistry } from '@lumino/commands';

import { Cluster } from './api/types';
import { CommandIDs } from './commands/ids';
import { showCell } from './editor/cells';
import { describeEnd, Ends } from './model/background';
import { ClusterModel } from './model/clusters';
import { formatDuration } from './model/format';
import { sentenceOf } from './model/glance';
import { News, stillHolds } from './model/news';
import { fileOf, notebookOf } from './model/notebooks';

/** Shows at most one notification for each cluster. A newer one replaces the older. */
export class Notifier {
  /** A shorter wait for a job is not worth an interruption. */
  longWaitSeconds = 60;

  private readonly shown = new Map<string, { id: string; about: News['type'] }>();

  constructor(
    private readonly commands: CommandRegistry,
    private readonly trans: TranslationBundle,
  ) {}

  tell(news: News): void {
    const { trans } = this;
    const { name, stops_in_seconds } = news.cluster;
    if (news.type === 'failed') {
      this.show(
        news,
        'error',
        trans.__('Dask cluster %1 failed. %2', name, sentenceOf(news.cluster)),
      );
    } else if (news.type === 'stops-soon') {
      const time = formatDuration(stops_in_seconds ?? 0, trans);
      const text = trans.__(
        'Dask cluster %1 is idle. It stops in %2 and loses its results.',
        name,
        time,
      );
      this.show(news, 'warning', text);
    } else if (news.waitedSeconds >= this.longWaitSeconds) {
      const time = formatDuration(news.waitedSeconds, trans);
      this.show(news, 'success', trans.__('Dask cluster %1 has a worker after %2.', name, time));
    }
  }

  /** Take back each notification that is no longer true. */
  withdrawOutdated(find: (name: string) => Cluster | undefined): void {
    for (const [name, { id, about }] of this.shown) {
      if (!stillHolds(about, find(name))) {
        Notification.dismiss(id);
        this.shown.delete(name);
      }
    }
  }

  private show(news: News, type: Notification.TypeOptions, text: string): void {
    const { name } = news.cluster;
    const older = this.shown.get(name);
    if (older) {
      Notification.dismiss(older.id);
    }
    const callback = (): void => void this.commands.execute(CommandIDs.showPanel);
    // It stays, because whoever waited this long is probably looking elsewhere.
    const id = Notification.emit(text, type, {
      autoClose: false,
      actions: [{ label: this.trans.__('Show'), callback }],
    });
    this.shown.set(name, { id, about: news.type });
  }
}

/** Each stays, but for a success that the same notebook's next cell replaces. */
export function notifyOfCells(
  { commands, serviceManager: { sessions } }: JupyterFrontEnd,
  model: ClusterModel,
  trans: TranslationBundle,
): void {
  const ends = new Ends(() => localStorage);
  const successes = new Map<string, string>();
  model.changed.connect(() => {
    for (const cell of ends.newsIn(model.clusters ?? [])) {
      const path = notebookOf(sessions, cell, trans);
      const older = successes.get(path);
      if (older) {
        Notification.dismiss(older);
      }
      const callback = (): void =>
        void showCell(commands, notebookOf(sessions, cell, trans), cell.cell_id);
      const actions = fileOf(sessions, cell) ? [{ label: trans.__('Show'), callback }] : [];
      const type = cell.state === 'failed' ? 'error' : cell.state === 'ended' ? 'info' : 'success';
      const text = describeEnd(cell, PathExt.basename(path), trans);
      const id = Notification.emit(text, type, { autoClose: false, actions });
      successes.set(path, type === 'success' ? id : '');
    }
  });
}
