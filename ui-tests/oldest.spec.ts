import { expect, LAPTOP, test } from './support/fixtures';

test.use({ ...LAPTOP, isOldestLab: true });

test('in the lowest JupyterLab that is declared, a cell is offloaded and a log is shown', async ({
  lab,
  page,
  server,
}) => {
  expect(await page.evaluate(() => window.jupyterapp.version)).toBe('4.2.0');
  const code = 'import os\nprint("pid", os.getpid())';
  server.writeNotebook('old.ipynb', code);
  await lab.execute('docmanager:open', { path: 'old.ipynb' });
  await lab.pressOffload(0);
  await lab.field('Cores per job').fill('1');
  await lab.unfold('Scaling');
  await lab.form.getByRole('radio', { name: 'On demand' }).check();
  await lab.unfold('Advanced');
  // Slow enough for the cell to say that it waits.
  await lab.field('Prologue').fill(String.raw`printf 'wait\r\033[31mred!\033[0m\n'; sleep 2`);
  await lab.press(lab.form, 'Start');
  await lab.expectCells('%load_ext dask_offload', `%%offload cluster\n${code}`);
  await expect(lab.cell(1)).toHaveAttribute('data-dask-offload', 'cluster');
  await page.keyboard.press('Shift+Enter');
  await expect(lab.cell(1)).toContainText('Waiting');
  await expect(lab.cell(1).locator('.jp-OutputArea-child')).toHaveText([/^pid \d+\s*$/]);

  await lab.pickFromMenu(lab.card('cluster'), 'Show Scheduler Log');
  await expect(page.getByRole('log').locator('.ansi-red-fg')).toHaveText('red!');
});
