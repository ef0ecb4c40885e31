/** Takes the pictures in docs/images from a real JupyterLab on the test Slurm. */

import { readFileSync } from 'node:fs';
import * as path from 'node:path';

import { expect, test } from './support/fixtures';

const image = (name: string) => path.join(__dirname, '..', 'docs', 'images', name);

/** The README's first example, as it is before the button is pressed. */
function firstExample(): string {
  const readme = readFileSync(path.join(__dirname, '..', 'README.md'), 'utf8');
  return /```python\n%%offload gpu\n([^`]+)\n```/.exec(readme)?.[1] ?? '';
}

const TRAIN = `
import sys, torch
torch.manual_seed(0)
x = torch.randn(512, 8)
y = x.sin().sum(1, keepdim=True)
width = int(sys.argv[2])
model = torch.nn.Sequential(torch.nn.Linear(8, width), torch.nn.Tanh(), torch.nn.Linear(width, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=float(sys.argv[1]))
for step in range(300):
    loss = (model(x) - y).square().mean()
    optimizer.zero_grad(), loss.backward(), optimizer.step()
    print(f"step {step} loss={loss:.4f}")
`;

const VIEWPORT = { width: 1100, height: 600 };

test.use({ viewport: VIEWPORT, deviceScaleFactor: 1.5 });

test('an offloaded cell, the form and the plots', async ({ lab, page, server }) => {
  server.writeNotebook('train.ipynb', firstExample(), 'model.bias  # in the notebook again', '');
  await lab.execute('docmanager:open', { path: 'train.ipynb' });
  await lab.pressOffload(0);
  await lab.field('Name').fill('gpu');
  await lab.field('Profile').selectOption('Medium GPU');
  await lab.field('Walltime').fill('2h');
  await lab.field('Walltime').blur();
  await expect(lab.form.getByRole('status')).toContainText('Could start');
  await page.mouse.move(0, 0);
  await page.setViewportSize({ ...VIEWPORT, height: 720 });
  await lab.panel.screenshot({ path: image('form.png') });
  await page.setViewportSize(VIEWPORT);
  await lab.press(lab.form, 'Start');

  await expect(lab.cell(1)).toHaveAttribute('data-dask-offload', 'gpu');
  await page.keyboard.press('Shift+Enter');
  await page.keyboard.press('Shift+Enter');
  await expect(lab.cell(2).locator('.jp-OutputArea')).toContainText('tensor', { timeout: 120_000 });
  await server.create({ name: 'quick-test', kind: 'local', cores: 2, memory: '4g' });
  await server.api('POST', 'clusters/quick-test/stop');
  const card = await lab.details('gpu');
  await expect(card).toContainText(/train\.ipynb.*min left/);
  await expect(lab.state('quick-test')).toHaveText('Stopped');
  await lab.cell(1).locator('.jp-InputPrompt').click();
  await expect(lab.offloadButton).toBeVisible();
  await page.mouse.move(0, 0);
  await page.screenshot({ path: image('panel.png') });

  await page.setViewportSize({ width: 1500, height: 950 });
  server.writeNotebook('tasks.ipynb', '');
  await lab.execute('docmanager:open', { path: 'tasks.ipynb' });
  await lab.press(card, 'Dashboard');
  await lab.tasksIn('Task Stream · gpu');
  await lab.run(`import time
from dask_offload import connect

client = connect("gpu")

def load(n):
    time.sleep(1 + n % 5 / 2)
    return bytes(2**20)

def fit(data):
    time.sleep(2)
    return len(data)

data = client.map(load, range(120))
scores = client.map(fit, data)`);
  const drawn = async () => (await lab.tasksIn('Task Stream · gpu')).split('fit').length;
  await expect.poll(drawn, { timeout: 150_000 }).toBeGreaterThan(24);
  await page.mouse.move(0, 0);
  await page.screenshot({ path: image('dashboard.png') });
});

test('a comparison of trials', async ({ lab, page, server }) => {
  await page.setViewportSize({ ...VIEWPORT, height: 740 });
  await server.create({ name: 'sweep', kind: 'local', cores: 2 });
  server.write('train.py', TRAIN);
  const sets = ['lr=[0.001,0.003,0.01]', 'width=[16,128]'];
  const sweep = { file: 'train.py', arguments: '{lr} {width}', sets };
  await server.api('POST', 'clusters/sweep/sweep', sweep);
  await expect(lab.state('sweep')).toHaveText('Running');
  await lab.execute('dask-offload:compare-runs', { name: 'sweep' });
  const tab = page.locator('.dask-offload-compare');
  await expect(tab.getByRole('cell', { name: 'completed' })).toHaveCount(6, { timeout: 120_000 });
  await lab.press(tab, 'loss');
  await tab.getByLabel('Log scale').check();
  await expect(tab.getByRole('figure')).toContainText('Run 6');
  await page.mouse.move(0, 0);
  await tab.screenshot({ path: image('compare.png') });
});
