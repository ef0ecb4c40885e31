/** Takes the pictures in docs/images from a real JupyterLab on the test Slurm. */

import * as path from 'node:path';

import { expect, test } from './support/fixtures';

const image = (name: string) => path.join(__dirname, '..', 'docs', 'images', name);

const VIEWPORT = { width: 1100, height: 620 };

test.use({ viewport: VIEWPORT, deviceScaleFactor: 1.5 });

test('the panel, the form and the plots', async ({ lab, page, server }) => {
  await server.create({ name: 'quick-test', kind: 'local', cores: 2, memory: '4g' });
  await server.api('POST', 'clusters/quick-test/stop');
  await page.sidebar.setWidth(350);

  await lab.openForm();
  await lab.field('Name').fill('gpu');
  await lab.field('Profile').selectOption('Medium GPU');
  await lab.field('Partition').selectOption('BigCats');
  await lab.field('QoS').selectOption('lion');
  await lab.field('Most jobs').fill('2');
  await lab.field('Most jobs').blur();
  await expect(lab.form.getByRole('status')).toContainText(/At most 2 jobs.*Could start/);
  await page.mouse.move(0, 0);
  await page.setViewportSize({ ...VIEWPORT, height: 880 });
  await lab.panel.screenshot({ path: image('form.png') });
  await page.setViewportSize(VIEWPORT);
  await lab.form.getByRole('radio', { name: 'Fixed' }).check();
  await lab.field('Jobs').fill('2');
  await lab.press(lab.form, 'Start');

  const card = lab.card('gpu');
  await lab.press(card, 'Insert Code');
  await expect.poll(() => lab.sources()).toEqual([expect.stringContaining('connect("gpu")')]);
  await lab.run('');
  await lab.run(`import os

def where():
    names = "SLURM_JOB_ID", "CUDA_VISIBLE_DEVICES"
    return {name: os.environ[name] for name in names}

client.submit(where).result()`);
  const sum = await lab.run(`squares = client.map(lambda n: n * n, range(100))
client.submit(sum, squares).result()`);
  await expect(sum).toContainText('328350');
  await expect(card).toContainText(/min left.*Waiting.*QoS lion.*GPU hours/);
  await page.getByRole('tab', { name: 'Launcher' }).locator('.lm-TabBar-tabCloseIcon').click();
  await page.mouse.move(0, 0);
  await page.screenshot({ path: image('panel.png') });

  await page.setViewportSize({ width: 1500, height: 860 });
  await page.sidebar.setWidth(290);
  await lab.press(card, 'Dashboard');
  await lab.tasksIn('Task Stream · gpu');
  await lab.run(`import time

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
