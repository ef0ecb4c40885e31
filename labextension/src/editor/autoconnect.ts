/** Gives each new kernel a client of the selected cluster, where the user has asked for that. */

import { ISessionContext, IWidgetTracker, Notification } from '@jupyterlab/apputils';
import { Widget } from '@lumino/widgets';

import { Cluster } from '../api/types';
import { Parts } from '../commands/register';
import { isLive } from '../model/rules';
import { LACKS_PACKAGE } from './probe';

type Owner = Widget & { sessionContext: ISessionContext };

/**
 * The kernel decides for itself, in one request that is ahead of the user's first cell. One that
 * has run a cell is not new, though a reloaded page meets it for the first time.
 */
function connectingCode({ snippet, plain_snippet }: Cluster): string {
  const block = (code: string): string => code.trimEnd().replace(/^/gm, ' '.repeat(8));
  return `if get_ipython().execution_count == 1 and "client" not in globals():
    if ${LACKS_PACKAGE}:
${block(plain_snippet)}
    else:
${block(snippet)}`;
}

export function connectNewKernels(parts: Parts, trackers: (IWidgetTracker<Owner> | null)[]): void {
  const { dashboards, model, settings, trans } = parts;

  const connect = async (session: ISessionContext): Promise<void> => {
    await settings.ready;
    const kernel = session.session?.kernel;
    if (!kernel || !settings.get('connectNewKernels')) {
      return;
    }
    const [spec] = await Promise.all([kernel.spec, model.refresh()]);
    const { cluster } = dashboards;
    // Connecting starts a stopped cluster, and opening a notebook must not cost GPU hours.
    if (spec?.language !== 'python' || !cluster || !isLive(cluster)) {
      return;
    }
    const request = { code: connectingCode(cluster), silent: true, stop_on_error: false };
    const { content } = await kernel.requestExecute(request).done;
    if (content.status === 'error') {
      const text = trans.__(
        'The new kernel could not connect to %1: %2',
        cluster.name,
        content.evalue,
      );
      Notification.warning(text, { autoClose: false });
    }
  };

  // It rejects where the kernel is shut down or restarted meanwhile, which needs no remark.
  const attempt = (session: ISessionContext): void => void connect(session).catch(() => undefined);

  const follow = ({ sessionContext }: Owner): void => {
    sessionContext.kernelChanged.connect(attempt);
    sessionContext.statusChanged.connect((session, status) => {
      if (status === 'restarting' || status === 'autorestarting') {
        attempt(session);
      }
    });
    attempt(sessionContext);
  };

  for (const tracker of trackers) {
    tracker?.forEach(follow);
    tracker?.widgetAdded.connect((_, owner) => follow(owner));
  }
}
