import { expect, test } from './support/fixtures';

const START = '%load_ext dask_offload\nimport torch';
const CHOOSE = 'device = "cuda" if torch.cuda.is_available() else "cpu"';
const TRAIN = '%%offload gpu\nprint(device)';

test('one click under a refusal offloads the cell that chose the device', async ({
  lab,
  server,
}) => {
  // It gets no job, so the cell that the click runs is seen to wait for one.
  await server.create({
    name: 'gpu',
    kind: 'slurm',
    gpu_type: 't4',
    scaling: { mode: 'fixed', jobs: 0 },
  });
  server.writeNotebook('choice.ipynb', START, CHOOSE, TRAIN);
  await lab.execute('docmanager:open', { path: 'choice.ipynb' });
  await lab.kernelIsIdle();
  await lab.execute('notebook:run-all-cells');
  await expect(lab.cell(2)).toContainText('device holds the answer "no GPU"');
  await lab.cell(2).getByRole('button', { name: 'Offload cell [2] and run it' }).click();
  await lab.expectCells(START, `%%offload gpu\n${CHOOSE}`, TRAIN);
  await expect(lab.cell(1).locator('.jp-OutputArea')).toContainText('gpu');
});
