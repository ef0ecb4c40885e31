/** Shows in the margin of a notebook's cell that it waits or runs in the background. */

import { Cell } from '@jupyterlab/cells';
import { INotebookTracker, NotebookActions, NotebookPanel } from '@jupyterlab/notebook';

import { BackgroundCell } from '../api/types';
import { isUnderWay } from '../model/background';
import { ClusterModel } from '../model/clusters';
import { removeSpentOutputs } from './cells';
import { flagsOf } from './magics';

const MARK = 'data-dask-offload-background';
/** For a kernel to connect to its cluster, which then lists the cell. */
const LISTING_MS = 30_000;

/** The latest that the notebook has sent from that cell, with its cluster's name. */
export function sentFrom(
  model: ClusterModel,
  { context, sessionContext }: NotebookPanel,
  cell: Cell,
): [string, BackgroundCell][] {
  const isOwn = (sent: BackgroundCell): boolean =>
    sent.cell_id === cell.model?.id &&
    (sent.kernel_id === sessionContext.session?.kernel?.id ||
      sent.notebook_in_jupyter === context.localPath);
  return (model.clusters ?? []).flatMap(({ name, background }) =>
    background
      .filter(sent => isUnderWay(sent) && isOwn(sent))
      .map((sent): [string, BackgroundCell] => [name, sent]),
  );
}

export function markBackgroundCells(model: ClusterModel, notebooks: INotebookTracker): void {
  const watcher = {};
  let expectedUntil = 0;
  let wasAny = false;

  const mark = (): void => {
    const isAny = !!model.clusters?.some(({ background }) => background.some(isUnderWay));
    // Also while the page is hidden, so that it hears of the end.
    const pace = document.hidden ? 'slow' : 'fast';
    model.watch(watcher, isAny || Date.now() < expectedUntil ? pace : null);
    if (isAny || wasAny) {
      notebooks.forEach(panel => panel.content.widgets.forEach(cell => markOne(panel, cell)));
    }
    wasAny = isAny;
  };
  const markOne = (panel: NotebookPanel, cell: Cell): void => {
    const state = sentFrom(model, panel, cell)[0]?.[1].state;
    if (state) {
      cell.node.setAttribute(MARK, state);
    } else if (cell.node.hasAttribute(MARK)) {
      cell.node.removeAttribute(MARK);
      removeSpentOutputs(cell);
    }
  };

  model.changed.connect(mark);
  NotebookActions.executed.connect((_, { cell }) => {
    const source = cell.model?.sharedModel.getSource() ?? '';
    // Its outputs are still being updated, which JupyterLab does by their places in the list.
    if (flagsOf(source)['--background'] || /^[ \t]*%offload[ \t]+attach\b/m.test(source)) {
      expectedUntil = Date.now() + LISTING_MS;
      mark();
    } else {
      removeSpentOutputs(cell);
    }
  });
}
