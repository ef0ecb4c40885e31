import { expect } from '@jupyterlab/galata';
import type { NotebookPanel } from '@jupyterlab/notebook';
import { Locator, Page } from '@playwright/test';

/** JupyterLab as a user of the panel sees it. */
export class Lab {
  readonly panel: Locator;
  readonly form: Locator;
  readonly dialog: Locator;
  /** The notebook that is in sight. */
  readonly notebook: Locator;
  readonly offloadButton: Locator;

  constructor(private readonly page: Page) {
    this.panel = page.getByRole('region', { name: 'Dask Clusters' });
    this.form = this.panel.getByRole('form', { name: /^(New|Edit) Cluster$/ });
    this.dialog = page.locator('.jp-Dialog');
    this.notebook = page.locator('.jp-NotebookPanel:not(.lm-mod-hidden)');
    this.offloadButton = this.notebook.locator('.jp-cell-toolbar [data-jp-item-name=dask-offload]');
  }

  /** In place of Galata's `goto`, which gives a busy machine only 15 s. */
  async load(url: string): Promise<void> {
    await this.page.mainFrame().goto(url, { waitUntil: 'domcontentloaded' });
    await this.page.waitForFunction(() => 'jupyterapp' in window, null, { timeout: 120_000 });
    await this.page.evaluate(async () => void (await window.jupyterapp.restored));
    await expect(this.page.locator('#jupyterlab-splash')).toHaveCount(0);
  }

  async togglePanel(): Promise<void> {
    await this.page.getByRole('tab', { name: 'Dask Clusters' }).click();
  }

  async openForm(): Promise<void> {
    // JupyterLab opens its Launcher late in an empty window, and that takes the focus.
    await expect(this.page.locator('#jp-main-dock-panel .lm-TabBar-tab').first()).toBeAttached();
    await this.press(this.panel, 'New Dask Cluster');
    await expect(this.field('Name')).toBeFocused();
  }

  field(label: string): Locator {
    return this.form.getByLabel(label, { exact: true });
  }

  card(name: string): Locator {
    return this.panel.getByRole('region', { name, exact: true });
  }

  /** Unfold a card, and give it. */
  async details(name: string): Promise<Locator> {
    await this.press(this.card(name), `Details of ${name}`);
    return this.card(name);
  }

  /** Unfold these parts of the form, where they are folded. */
  async unfold(...titles: string[]): Promise<void> {
    for (const title of titles) {
      const section = this.form.locator(`details:has(> summary > :text-is("${title}"))`);
      if ((await section.getAttribute('open')) === null) {
        await section.locator('summary').click();
      }
    }
  }

  cell(index: number): Locator {
    return this.notebook.locator('.jp-Cell').nth(index);
  }

  /** Put the cursor in a cell, and press our button in its toolbar. */
  async pressOffload(index: number): Promise<void> {
    await this.cell(index).locator('.cm-content').click();
    await this.offloadButton.click();
  }

  async expectCells(...sources: string[]): Promise<void> {
    await expect.poll(() => this.sources()).toEqual(sources);
  }

  state(name: string): Locator {
    return this.card(name).getByRole('status');
  }

  /** The page in a pane, by the pane's title. */
  plot(title: string): Locator {
    return this.page.locator(`.dask-offload-pane iframe[title="${title}"]`);
  }

  /** The names of the tasks that a task stream has drawn. */
  async tasksIn(title: string): Promise<string> {
    type Bokeh = { documents: { all_models: Iterable<{ data?: { name?: string[] } }> }[] };
    const canvas = this.plot(title).contentFrame().locator('canvas').first();
    const read = () =>
      canvas.evaluate(() => {
        const [page] = (window as unknown as { Bokeh: Bokeh }).Bokeh.documents;
        const names = [...(page?.all_models ?? [])].flatMap(model => model.data?.name ?? []);
        // An empty stream holds one bar by this name.
        return names.filter(name => name !== 'start').join();
      });
    // A pane loads its page anew after a poll that failed, which ends a script that is running in it.
    return read().catch(read);
  }

  /** What `code` prints or raises in the open notebook's kernel. It needs no cell. */
  ask(code: string): Promise<string> {
    return this.page.evaluate(async code => {
      const { sessionContext } = window.jupyterapp.shell.currentWidget as NotebookPanel;
      const future = sessionContext.session?.kernel?.requestExecute({ code });
      let output = '';
      if (future) {
        future.onIOPub = ({ content }) => {
          const { text, evalue } = content as { text?: string; evalue?: string };
          output += text ?? evalue ?? '';
        };
        await future.done;
      }
      return output.trim();
    }, code);
  }

  async execute(command: string, args: Record<string, string> = {}): Promise<void> {
    await this.page.evaluate(
      async ([command, args]) => void (await window.jupyterapp.commands.execute(command, args)),
      [command, args] as const,
    );
  }

  async press(within: Locator, name: string): Promise<void> {
    await within.getByRole('button', { name, exact: true }).click();
  }

  async pickFromMenu(within: Locator, item: string): Promise<void> {
    await within.getByRole('button', { name: /^More actions/ }).click();
    await this.page
      .getByRole('menu')
      .getByRole('menuitem', { name: new RegExp(`^${item}…?$`) })
      .click();
  }

  async runFromPalette(label: string): Promise<void> {
    await this.page.keyboard.press('ControlOrMeta+Shift+C');
    await this.page.locator('.jp-ModalCommandPalette input').fill(label);
    await expect(this.page.locator('.lm-CommandPalette-item.lm-mod-active')).toContainText(label);
    await this.page.keyboard.press('Enter');
  }

  /** The text of each cell of the notebook that is in sight. */
  sources(): Promise<string[]> {
    return this.notebook
      .locator('.jp-Cell .cm-content')
      .evaluateAll(editors =>
        editors.map(editor => [...editor.children].map(line => line.textContent).join('\n')),
      );
  }

  /** Run the last cell with `code` added at its cursor, and give its output once it is done. */
  async run(code: string): Promise<Locator> {
    const cells = this.notebook.locator('.jp-Cell');
    const cell = cells.nth((await cells.count()) - 1);
    await this.kernelIsIdle();
    await cell.locator('.cm-content').focus();
    await this.page.keyboard.insertText(code);
    await this.page.keyboard.press('Shift+Enter');
    await expect(cell.locator('.jp-InputPrompt')).toHaveText(/\[\d+\]/, { timeout: 120_000 });
    // The panel gives a busy kernel only a moment to answer its questions.
    await this.kernelIsIdle();
    return cell.locator('.jp-OutputArea');
  }

  /** By the kernel's own word, since the status bar is drawn later. */
  async kernelIsIdle(): Promise<void> {
    const status = () =>
      this.page.evaluate(
        () =>
          [...window.jupyterapp.shell.widgets('main')]
            .map(widget => widget as unknown as Partial<NotebookPanel>)
            .find(({ isVisible, sessionContext }) => isVisible && sessionContext)?.sessionContext
            ?.kernelDisplayStatus,
      );
    await expect.poll(status, { intervals: [100] }).toBe('idle');
  }
}
