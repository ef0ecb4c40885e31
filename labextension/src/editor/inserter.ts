/** Inserts the code that connects to a cluster where the user is working. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { CodeEditor } from '@jupyterlab/codeeditor';
import { ConsolePanel, IConsoleTracker } from '@jupyterlab/console';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { TranslationBundle } from '@jupyterlab/translation';

import { Cluster } from '../api/types';
import { applyEdit, ensureLoader } from './cells';
import { LOAD_EXTENSION } from './magics';
import { place } from './placement';
import { dashboardLink, describeLack, lacksPackage } from './probe';

type Target = NotebookPanel | ConsolePanel;

/** Puts code that uses a cluster where the user is working, or rejects with the reason. */
export class Inserter {
  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly notebooks: INotebookTracker | null,
    private readonly consoles: IConsoleTracker | null,
    private readonly trans: TranslationBundle,
  ) {}

  /** The name of the kernelspec that the code would run in. */
  get openKernel(): string | null {
    return this.target?.sessionContext.session?.kernel?.name ?? null;
  }

  /** That of the Dask client in that kernel. */
  async dashboardLink(): Promise<string | null> {
    return this.target ? dashboardLink(this.target.sessionContext) : null;
  }

  /** The code that connects, in a form that this kernel can run. */
  async connectingCode(cluster: Cluster, target = this.target): Promise<string> {
    const isPlain = target && (await lacksPackage(target.sessionContext));
    return isPlain ? cluster.plain_snippet : cluster.snippet;
  }

  async insertClient(cluster: Cluster): Promise<void> {
    const target = await this.activate(cluster);
    const code = await this.connectingCode(cluster, target);
    insertAtCursor(await this.edit(target), code);
  }

  async insertFunction(cluster: Cluster): Promise<void> {
    const target = await this.activateWithPackage(cluster);
    const code = `import dask_offload

@dask_offload.offload("${cluster.name}")
def work(x):
    return x`;
    insertAtCursor(await this.edit(target), code);
  }

  /** A cell magic must be its cell's first line, so the extension is loaded in a cell before. */
  async insertCell(cluster: Cluster): Promise<void> {
    const target = await this.activateWithPackage(cluster);
    const magic = `%%offload ${cluster.name}\n`;
    if ('console' in target) {
      void target.console.inject(LOAD_EXTENSION);
      (await this.edit(target)).model.sharedModel.updateSource(0, 0, magic);
    } else {
      await target.context.ready;
      addCell(target, magic);
      if (target.content.activeCell) {
        ensureLoader(target, target.content.activeCell);
      }
    }
    const editor = await this.edit(target);
    editor.setCursorPosition({ line: 1, column: 0 });
    editor.focus();
  }

  private async activate(cluster: Cluster): Promise<Target> {
    const target = this.target ?? (await this.openNotebook(cluster));
    if (!target) {
      throw this.nowhere();
    }
    this.app.shell.activateById(target.id);
    return target;
  }

  private async activateWithPackage(cluster: Cluster): Promise<Target> {
    const target = await this.activate(cluster);
    if (await lacksPackage(target.sessionContext)) {
      throw new Error(describeLack(target.sessionContext, this.trans));
    }
    return target;
  }

  private async edit(target: Target): Promise<CodeEditor.IEditor> {
    const editor =
      !target.isDisposed &&
      ('console' in target ? target.console.promptCell?.editor : await editCode(target));
    if (!editor) {
      throw this.nowhere();
    }
    return editor;
  }

  private nowhere(): Error {
    return new Error(this.trans.__('Open a notebook or a console to insert the code into.'));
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

/** Add a code cell below the active one, or above it if it is empty, and go there. */
function addCell({ content: notebook }: NotebookPanel, source: string): void {
  const active = notebook.activeCell?.model;
  const isEmpty = active?.type === 'code' && active.sharedModel.getSource() === '';
  const index = notebook.activeCellIndex + (isEmpty ? 0 : 1);
  const cell = { cell_type: 'code', source, metadata: { trusted: true } };
  notebook.model?.sharedModel.insertCell(index, cell);
  notebook.activeCellIndex = index;
}

/** The editor of the active cell, or of a new one below where that cannot take code. */
async function editCode(panel: NotebookPanel): Promise<CodeEditor.IEditor | null> {
  await panel.context.ready;
  const notebook = panel.content;
  const active = notebook.activeCell?.model;
  if (active?.type !== 'code' || active.getMetadata('editable') === false) {
    addCell(panel, '');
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
  applyEdit(editor.model, { start: offset, end: offset, text });
  editor.setCursorPosition(editor.getPositionAt(offset + text.length) ?? end);
  editor.focus();
}
