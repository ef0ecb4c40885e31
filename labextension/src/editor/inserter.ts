import { JupyterFrontEnd } from '@jupyterlab/application';
import { CodeEditor } from '@jupyterlab/codeeditor';
import { ConsolePanel, IConsoleTracker } from '@jupyterlab/console';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { Cluster } from '../api/types';
import { place } from './placement';
import { lacksPackage } from './probe';

const BUSY_KERNEL_MS = 500;
/** Long enough for a kernel to start, before which no code could run anyway. */
const FREE_KERNEL_MS = 10_000;

type Target = NotebookPanel | ConsolePanel;

/** Puts the code that connects to a cluster where the user is working. */
export class Inserter {
  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly notebooks: INotebookTracker | null,
    private readonly consoles: IConsoleTracker | null,
  ) {}

  /** The name of the kernelspec that the code would run in. */
  get openKernel(): string | null {
    return this.target?.sessionContext.session?.kernel?.name ?? null;
  }

  /** False where there is nowhere to put it. */
  async insert(cluster: Cluster): Promise<boolean> {
    const target = this.target ?? (await this.openNotebook(cluster));
    if (!target) {
      return false;
    }
    this.app.shell.activateById(target.id);
    const session = target.sessionContext;
    const timeout = session.session?.kernel?.status === 'busy' ? BUSY_KERNEL_MS : FREE_KERNEL_MS;
    const code = (await lacksPackage(session, timeout)) ? cluster.plain_snippet : cluster.snippet;
    if (target.isDisposed) {
      return false;
    }
    const editor = 'console' in target ? target.console.promptCell?.editor : await editCode(target);
    if (editor) {
      insertAtCursor(editor, code);
    }
    return Boolean(editor);
  }

  /** The current notebook or console; else one that is in sight; else the last one used. */
  private get target(): Target | undefined {
    const recent = [this.notebooks?.currentWidget, this.consoles?.currentWidget].flatMap(
      widget => widget ?? [],
    );
    return (
      recent.find(widget => widget === this.app.shell.currentWidget) ??
      recent.find(widget => widget.isVisible) ??
      recent[0]
    );
  }

  private async openNotebook(cluster: Cluster): Promise<NotebookPanel | undefined> {
    const { commands, serviceManager } = this.app;
    if (!commands.hasCommand('notebook:create-new')) {
      return undefined;
    }
    // Naming a kernel spares the user the dialog that asks for one.
    const kernelName = cluster.resolved?.kernel ?? serviceManager.kernelspecs.specs?.default;
    const opened: unknown = await commands.execute('notebook:create-new', { kernelName });
    return opened instanceof NotebookPanel ? opened : undefined;
  }
}

/** The editor of the active cell, or of a new one below where that cannot take code. */
async function editCode(panel: NotebookPanel): Promise<CodeEditor.IEditor | null> {
  await panel.context.ready;
  const notebook = panel.content;
  const active = notebook.activeCell?.model;
  if (active?.type !== 'code' || active.getMetadata('editable') === false) {
    const index = notebook.activeCellIndex + 1;
    notebook.model?.sharedModel.insertCell(index, {
      cell_type: 'code',
      metadata: { trusted: true },
    });
    notebook.activeCellIndex = index;
  }
  const cell = notebook.activeCell;
  if (!cell) {
    return null;
  }
  notebook.deselectAll();
  // A cell that was never in view has no editor yet.
  await notebook.scrollToCell(cell);
  await cell.ready;
  notebook.mode = 'edit';
  return cell.editor;
}

function insertAtCursor(editor: CodeEditor.IEditor, code: string): void {
  const shared = editor.model.sharedModel;
  const { start, end } = editor.getSelection();
  const cursor = Math.max(editor.getOffsetAt(start), editor.getOffsetAt(end));
  const { offset, text } = place(shared.getSource(), cursor, code);
  // Edits that come close together merge into one undo step, unless the step is closed.
  const { undoManager } = shared as { undoManager?: { stopCapturing(): void } | null };
  undoManager?.stopCapturing();
  shared.updateSource(offset, offset, text);
  undoManager?.stopCapturing();
  editor.setCursorPosition(editor.getPositionAt(offset + text.length) ?? end);
  editor.focus();
}
