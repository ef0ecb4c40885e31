/** Reads, marks and moves the cells of an open notebook. Only their text says where they run. */

import { Cell, CodeCell } from '@jupyterlab/cells';
import { CodeEditor } from '@jupyterlab/codeeditor';
import { Notebook, NotebookPanel } from '@jupyterlab/notebook';
import { CommandRegistry } from '@lumino/commands';
import { Throttler } from '@lumino/polling';

import { Away, CellPlace, Edit, LOAD_EXTENSION, moveTo, optionsOf, readPlaces } from './magics';
import { loadMagics } from './probe';

const MARKING_PAUSE_MS = 150;
/** In the metadata of a cell that was brought home, until it is offloaded again. */
const KEPT_OPTIONS = 'dask_offload_options';

export interface PlacedCell {
  cell: Cell;
  place: CellPlace;
}

/** The notebook's code cells, from the top. */
export function codeCells({ widgets }: Notebook): PlacedCell[] {
  const places = readPlaces(
    widgets.map(({ model }) => (model?.type === 'code' ? model.sharedModel.getSource() : null)),
  );
  return widgets.flatMap((cell, index) => {
    const place = places[index];
    return place ? { cell, place } : [];
  });
}

/** The selected code cells whose text may be changed. */
export function selectedIn(panel: NotebookPanel | null): PlacedCell[] {
  const language = panel?.model?.defaultKernelLanguage;
  if (!panel || panel.model?.readOnly || (language && language.toLowerCase() !== 'python')) {
    return [];
  }
  return codeCells(panel.content).filter(
    ({ cell }) =>
      panel.content.isSelectedOrActive(cell) && cell.model.getMetadata('editable') !== false,
  );
}

/** Make an edit an undo step of its own. Those that come close together would merge into one. */
export function applyEdit({ sharedModel }: CodeEditor.IModel, { start, end, text }: Edit): void {
  const { undoManager } = sharedModel as { undoManager?: { stopCapturing(): void } | null };
  undoManager?.stopCapturing();
  sharedModel.updateSource(start, end, text);
  undoManager?.stopCapturing();
}

export function moveCell({ cell, place }: PlacedCell, away: Away | null): void {
  const { model } = cell;
  const source = model.sharedModel.getSource();
  const kept: unknown = model.getMetadata(KEPT_OPTIONS);
  const edit = moveTo(source, place, away, typeof kept === 'string' ? kept : '');
  const options = away === null ? optionsOf(source) : '';
  if (options) {
    model.setMetadata(KEPT_OPTIONS, options);
  } else if (kept !== undefined) {
    model.deleteMetadata(KEPT_OPTIONS);
  }
  editCell(cell, edit);
}

/** Change the magics that a cell begins with. */
export function editCell({ editor, model }: Cell, edit: Edit): void {
  const cursor = editor?.getOffsetAt(editor.getCursorPosition());
  applyEdit(model, edit);
  // What is typed next must not land in front of the magic.
  if (editor && cursor !== undefined && cursor <= edit.end && edit.text) {
    const below = editor.getPositionAt(edit.start + edit.text.length);
    editor.setCursorPosition(below ?? { line: 1, column: 0 });
  }
}

/**
 * See to it that the magics are loaded for that cell: now in the kernel, and by a cell above it
 * when the notebook is run from the top. The selection stays.
 */
export function ensureLoader(
  { content: notebook, sessionContext }: NotebookPanel,
  cell: Cell,
): void {
  const cells = codeCells(notebook);
  if (cells.find(each => each.cell === cell)?.place.isLoaded) {
    // That cell may not have run in this kernel, and may hold more that is not ours to run.
    return loadMagics(sessionContext);
  }
  const { activeCell, mode, widgets } = notebook;
  const selected = widgets.filter(each => notebook.isSelected(each));
  const index = widgets.indexOf(cell);
  const below = cells.find(
    each => each.cell.model.sharedModel.getSource().trim() === LOAD_EXTENSION,
  );
  if (below) {
    notebook.moveCell(widgets.indexOf(below.cell), index);
  } else {
    notebook.model?.sharedModel.insertCell(index, {
      cell_type: 'code',
      source: LOAD_EXTENSION,
      metadata: { trusted: true },
    });
  }
  if (activeCell && !activeCell.isDisposed) {
    notebook.activeCellIndex = notebook.widgets.indexOf(activeCell);
  }
  selected.forEach(each => notebook.select(each));
  notebook.mode = mode;
  // It rejects where the kernel is restarted meanwhile, which the cell's prompt shows.
  CodeCell.execute(notebook.widgets[index] as CodeCell, sessionContext).catch(() => undefined);
}

/** Open that notebook, and go to the cell with that id, if it still has one. */
export async function showCell(
  commands: CommandRegistry,
  path: string,
  id?: string | null,
): Promise<void> {
  const panel: unknown = await commands.execute('docmanager:open', { path });
  if (id && panel instanceof NotebookPanel) {
    await panel.revealed;
    const { content: notebook } = panel;
    const index = notebook.widgets.findIndex(({ model }) => model.id === id);
    if (index >= 0) {
      notebook.deselectAll();
      notebook.activeCellIndex = index;
      await notebook.scrollToItem(index);
    }
  }
}

/** Take the focus back from a form or a toolbar, so that the next key finds the active cell. */
export function focusCell(notebook: Notebook): void {
  notebook.activate();
  if (notebook.mode === 'command') {
    notebook.activeCell?.node.focus({ preventScroll: true });
  }
}

/** Keep a mark on each cell that runs on a cluster. `onChange` is called when one moves. */
export function markCells(
  { content: notebook }: NotebookPanel,
  describe: (away: Away) => string,
  onChange: () => void,
): void {
  const mark = (): void => {
    const places = new Map(codeCells(notebook).map(({ cell, place }) => [cell, place.away]));
    let hasChanged = false;
    for (const cell of notebook.widgets) {
      const away = places.get(cell) ?? null;
      if (away !== cell.node.getAttribute('data-dask-offload')) {
        hasChanged = true;
        for (const [name, value] of [
          ['data-dask-offload', away],
          ['aria-description', away === null ? null : describe(away)],
        ] as const) {
          if (value === null) {
            cell.node.removeAttribute(name);
          } else {
            cell.node.setAttribute(name, value);
          }
        }
      }
    }
    if (hasChanged) {
      onChange();
    }
  };
  // On the trailing edge, so that the last of several changes is never missed.
  const throttler = new Throttler(mark, { limit: MARKING_PAUSE_MS, edge: 'trailing' });
  const soon = (): void => void throttler.invoke().catch(() => undefined);
  notebook.modelContentChanged.connect(soon);
  notebook.disposed.connect(() => throttler.dispose());
  soon();
}

/** Remove the outputs in which the kernel said what a cell waited for, and which it has emptied. */
export function removeSpentOutputs(cell: Cell): void {
  if (cell instanceof CodeCell && !cell.isDisposed) {
    const { outputs, sharedModel } = cell.model;
    for (let index = outputs.length - 1; index >= 0; index--) {
      if ((outputs.get(index).metadata.dask_offload as { spent?: boolean } | undefined)?.spent) {
        sharedModel.updateOutputs(index, index + 1, []);
      }
    }
  }
}
