import { expect, IJupyterLabPageFixture } from '@jupyterlab/galata';
import { Locator } from '@playwright/test';

/** JupyterLab as a user of the panel sees it. */
export class Lab {
  readonly panel: Locator;
  readonly form: Locator;
  readonly dialog: Locator;
  /** The notebook that is in sight. */
  readonly notebook: Locator;

  constructor(private readonly page: IJupyterLabPageFixture) {
    this.panel = page.getByRole('region', { name: 'Dask Clusters' });
    this.form = this.panel.getByRole('form', { name: /^(New|Edit) Cluster$/ });
    this.dialog = page.locator('.jp-Dialog');
    this.notebook = page.locator('.jp-NotebookPanel:not(.lm-mod-hidden)');
  }

  async togglePanel(): Promise<void> {
    await this.page.getByRole('tab', { name: 'Dask Clusters' }).click();
  }

  async openForm(): Promise<void> {
    await this.press(this.panel, 'New Dask Cluster');
    await expect(this.field('Name')).toBeFocused();
  }

  field(label: string): Locator {
    return this.form.getByLabel(label, { exact: true });
  }

  card(name: string): Locator {
    return this.panel.getByRole('region', { name, exact: true });
  }

  state(name: string): Locator {
    return this.card(name).getByRole('status');
  }

  async press(within: Locator, name: string): Promise<void> {
    await within.getByRole('button', { name, exact: true }).click();
  }

  async pickFromMenu(within: Locator, item: string): Promise<void> {
    await within.getByRole('button', { name: /^More actions/ }).click();
    await this.page.getByRole('menu').getByRole('menuitem', { name: item }).click();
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
    await expect(this.page.locator('#jp-main-statusbar')).toContainText('Idle');
    await cell.locator('.cm-content').focus();
    await this.page.keyboard.insertText(code);
    await this.page.keyboard.press('Shift+Enter');
    await expect(cell.locator('.jp-InputPrompt')).toHaveText(/\[\d+\]/, { timeout: 120_000 });
    return cell.locator('.jp-OutputArea');
  }
}
