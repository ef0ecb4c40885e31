/** The notebook that a remote kernel or a background cell belongs to. */

import { Session } from '@jupyterlab/services';
import { TranslationBundle } from '@jupyterlab/translation';

import { BackgroundCell } from '../api/types';

export type OfNotebook = Pick<BackgroundCell, 'kernel_id' | 'notebook'> & Partial<BackgroundCell>;

function sessionOf(
  sessions: Session.IManager,
  { kernel_id: id }: OfNotebook,
): Session.IModel | undefined {
  const own = [...sessions.running()].filter(({ kernel }) => kernel?.id === id);
  return own.find(({ type }) => type === 'notebook') ?? own[0];
}

/** The path by which JupyterLab can open it, if there is one. */
export function fileOf(sessions: Session.IManager, owned: OfNotebook): string | null {
  const session = sessionOf(sessions, owned);
  const path = session?.path ?? owned.notebook_in_jupyter ?? null;
  return (session ? session.type === 'notebook' : path?.endsWith('.ipynb')) ? path : null;
}

/** Jupyter's sessions know the path as it is now, and the kernel only as it was at its start. */
export function notebookOf(
  sessions: Session.IManager,
  owned: OfNotebook,
  trans: TranslationBundle,
): string {
  const known = sessionOf(sessions, owned)?.path ?? owned.notebook_in_jupyter ?? owned.notebook;
  return known ?? trans.__('Unnamed kernel');
}
