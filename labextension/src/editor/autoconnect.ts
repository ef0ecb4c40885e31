/** Keeps `client` in each kernel on the selected cluster, where the user has asked for that. */

import { ISessionContext, IWidgetTracker, Notification } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

import { Parts } from '../commands/register';
import { isLive } from '../model/rules';
import { connectExpression, SelectionWatch, Urge } from './kernel-client';
import { request } from './probe';

type Owner = Widget & { sessionContext: ISessionContext };

/** Call it once the settings and the saved selection have been read. */
export function connectKernels(parts: Parts, trackers: (IWidgetTracker<Owner> | null)[]): void {
  const { dashboards, model, settings, trans } = parts;
  /** One notification a kernel, by its id: the newer takes the place of the older. */
  const shown = new Map<string, string>();

  const connect = async (session: ISessionContext, urge: Urge): Promise<void> => {
    const kernel = session.session?.kernel;
    if (!kernel || !settings.get('connectKernels') || (await kernel.spec)?.language !== 'python') {
      return;
    }
    if (urge !== 'fill' && kernel.status === 'busy') {
      // Behind the cells that are queued, which may take hours. The selection then is what counts.
      await request(kernel, 'None');
    }
    // Only then, so as to be ahead of a new kernel's first cell. The kernel checks again.
    if (!dashboards.cluster || !isLive(dashboards.cluster)) {
      await model.refresh();
    }
    const { cluster } = dashboards;
    // Connecting starts a stopped cluster, and opening a notebook must not cost GPU hours.
    if (!cluster || !isLive(cluster) || !settings.get('connectKernels')) {
      return;
    }
    const { value, error } = await request(kernel, connectExpression(cluster, urge));
    const tell = (
      text: string,
      type: 'info' | 'warning',
      options: Notification.IOptions<never>,
    ): void => {
      withdraw(kernel.id);
      shown.set(kernel.id, Notification.emit(text, type, options));
    };
    const names = [session.name, cluster.name];
    if (error !== undefined) {
      const text = trans.__('%1 could not connect to %2: %3', ...names, error);
      tell(text, 'warning', { autoClose: false });
    } else if (value === "'holds'") {
      const text = trans.__('%1 holds futures, so its client was not moved to %2.', ...names);
      const action = {
        label: trans.__('Move It'),
        caption: trans.__('The futures stay on their cluster'),
        callback: () => attempt(session, 'force'),
      };
      tell(text, 'warning', { autoClose: false, actions: [action] });
    } else if (value === "'moved'") {
      tell(trans.__('In %1, client is now on %2.', ...names), 'info', { autoClose: 5000 });
    } else if (urge !== 'fill') {
      withdraw(kernel.id);
    }
  };

  const withdraw = (kernel: string): void => {
    const id = shown.get(kernel);
    if (id) {
      Notification.dismiss(id);
    }
  };

  // It rejects where the kernel is shut down or restarted meanwhile, which needs no remark.
  const attempt = (session: ISessionContext, urge: Urge): void =>
    void connect(session, urge).catch(() => undefined);

  const follow = ({ sessionContext }: Owner): void => {
    sessionContext.kernelChanged.connect(session => attempt(session, 'fill'));
    sessionContext.statusChanged.connect((session, status) => {
      if (status === 'restarting' || status === 'autorestarting') {
        attempt(session, 'fill');
      }
    });
    attempt(sessionContext, 'fill');
  };

  for (const tracker of trackers) {
    tracker?.forEach(follow);
    tracker?.widgetAdded.connect((_, owner) => follow(owner));
  }

  const watch = new SelectionWatch(dashboards.selection.name);
  const look = (): void => {
    const cluster = settings.get('connectKernels') ? dashboards.cluster : undefined;
    const urge = watch.next(cluster, dashboards.selection.name);
    if (urge) {
      // A console may share its notebook's kernel.
      const sessions = new Map<string | undefined, ISessionContext>();
      for (const tracker of [...trackers].reverse()) {
        tracker?.forEach(({ sessionContext: each }) =>
          sessions.set(each.session?.kernel?.id, each),
        );
      }
      sessions.forEach(session => attempt(session, urge));
    }
  };
  dashboards.changed.connect(look);
  settings.changed.connect(look);
}
