import { expect, test } from './support/fixtures';
import { expectNoFindings, inEachTheme, THEMES } from './support/looks';
import { queuedJobs, slurm } from './support/programs';

const WHERE = `import os
print("rank", os.environ["RANK"], "is on", os.environ["SLURMD_NODENAME"])`;

test('a job of two nodes, from the form to a cell with a rank on each', async ({
  lab,
  page,
  server,
}) => {
  server.writeNotebook('wide.ipynb', WHERE);
  await lab.execute('docmanager:open', { path: 'wide.ipynb' });
  await lab.pressOffload(0);
  const look = (name: string) =>
    inEachTheme(page, THEMES.slice(0, 2).reverse(), theme =>
      expectNoFindings(page, `${theme}, ${name}`),
    );

  await lab.field('Name').fill('wide');
  await lab.field('Partition').selectOption('BigCats');
  await lab.unfold('Size');
  await lab.field('Nodes per job').fill('2');
  await lab.field('Cores per node').fill('1');
  await expect(lab.form.getByRole('status')).toContainText('2 GPUs');
  await look('form');
  await lab.press(lab.form, 'Start');
  await expect(lab.cell(1)).toHaveAttribute('data-dask-offload', 'wide');

  await lab.notebook.locator('[data-jp-item-name=dask-offload-options] jp-button').click();
  await page.getByRole('menu', { name: 'How it runs' }).getByText('All 2 Ranks').click();
  await page.keyboard.press('ControlOrMeta+Enter');
  const output = lab.cell(1).locator('.jp-OutputArea');
  await expect(output).toContainText('rank 0 is on cat1', { timeout: 120_000 });
  await output.locator('summary').click();
  await expect(output.getByText('rank 1 is on mig1')).toBeVisible();

  const [id = ''] = queuedJobs();
  expect(slurm('scontrol', 'show', 'job', id)).toContain('NumNodes=2');
  const card = await lab.details('wide');
  await expect(card).toContainText(/2 GPUs[^]*2 nodes, each with\s*1 GPU/);
  await expect(card.getByLabel(`Job ${id}`, { exact: true })).toContainText(/cat1.*mig1/);
  await look('card');
});
