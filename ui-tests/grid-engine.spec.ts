import { expect, test } from './support/fixtures';
import { expectNoFindings } from './support/looks';

test.use({ hasSlurm: false, hasGridEngine: true });

const WHERE = `import os
print("queue", os.environ["QUEUE"], "has GPU", os.environ["CUDA_VISIBLE_DEVICES"])`;

test('on Grid Engine, from the form to an offloaded cell', async ({ lab, page, server }, info) => {
  server.writeNotebook('plain.ipynb', WHERE);
  await lab.execute('docmanager:open', { path: 'plain.ipynb' });
  await lab.pressOffload(0);

  await lab.field('Name').fill('gpu');
  const places = lab.form.getByRole('radiogroup', { name: 'Run on' });
  await expect(places).toHaveText('This machineGrid Engine');
  await expect(places.getByRole('radio', { name: 'Grid Engine' })).toBeChecked();
  await lab.field('GPU').selectOption('t4');
  await lab.field('Queue').selectOption('gpu.q');
  await lab.field('Walltime').fill('1h');
  await expect(lab.form).toContainText('Queue gpu.q allows 30 min');
  await lab.field('Walltime').fill('10m');
  await lab.unfold('Size', 'Account');
  await lab.field('Cores per job').fill('2');
  await lab.field('Account').selectOption('lab');
  await expect(lab.form.getByRole('status')).toContainText(/1.GPU.*2.cores/);
  await expect(lab.form).not.toContainText(/Partition|QoS|Nodes per job/);
  await expectNoFindings(page, 'form');
  await lab.press(lab.form, 'Start');
  await expect(lab.cell(1)).toHaveAttribute('data-dask-offload', 'gpu');

  await lab.kernelIsIdle();
  await lab.execute('notebook:run-all-cells');
  await expect(lab.cell(1)).toContainText('queue gpu.q has GPU 1');
  await expect(await lab.details('gpu')).toContainText(/gpu\.q.*Job \d+ · Running/);
  await page.screenshot({ path: info.outputPath('cell.png') });
});
