/** The notebook that a remote kernel belongs to. */

import { Session } from '@jupyterlab/services';
import { TranslationBundle } from '@jupyterlab/translation';

import { RemoteKernel } from '../api/types';

export function sessionOf(
  sessions: Session.IManager,
  { kernel_id: id }: RemoteKernel,
): Session.IModel | undefined {
  const own = [...sessions.running()].filter(({ kernel }) => kernel?.id === id);
  return own.find(({ type }) => type === 'notebook') ?? own[0];
}

/** Jupyter's sessions know the path as it is now, and the kernel only as it was at its start. */
export function notebookOf(
  sessions: Session.IManager,
  kernel: RemoteKernel,
  trans: TranslationBundle,
): string {
  return sessionOf(sessions, kernel)?.path ?? kernel.notebook ?? trans.__('Unnamed kernel');
}
