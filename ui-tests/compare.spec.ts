import * as fs from 'node:fs';
import * as path from 'node:path';

import type { Run } from '../labextension/src/api/types';
import { expect, LAPTOP, test } from './support/fixtures';
import { expectNoFindings, inEachTheme, THEMES } from './support/looks';

test.use(LAPTOP);

const TRIAL = `
import os, sys, time
lr = float(sys.argv[1])
print("step: 1 loss:", 9)
while not os.path.exists("gate"):
    time.sleep(0.1)
for step in range(2, 30):
    print("step:", step, "loss:", abs(lr - 2) + 29 / step - 1)
`;

test('a sweep is staged from the file browser, and its trials are compared live', async ({
  lab,
  page,
  server,
}) => {
  await server.create({ name: 'one', kind: 'local', cores: 1 });
  server.write('train.py', TRIAL);
  await page.sidebar.setWidth(250);
  await page.sidebar.openTab('filebrowser');
  await lab.execute('filebrowser:refresh');
  await page.getByText('train.py').click({ button: 'right' });
  await page.getByRole('menuitem', { name: 'Run on Cluster' }).click();

  await test.step('a mistake is named, and what was typed stays', async () => {
    const params = lab.dialog.getByLabel('Params');
    await expect(lab.dialog.getByLabel('Arguments')).toBeFocused();
    await params.fill('lr=[10, 2, nan, 0.5]');
    await params.press('Enter');
    await params.pressSequentially('tag=<b>');
    await lab.dialog.getByLabel('Arguments').fill('{lr}');
    await lab.dialog.getByLabel('Snapshot').check();
    await lab.press(lab.dialog, 'Run');
    await expect(lab.dialog).toContainText('No argument uses tag');
    await expect(lab.dialog.getByLabel('Arguments')).toBeFocused();
    await expectNoFindings(page, 'dialog');
    await lab.dialog.getByLabel('Arguments').fill('{lr} {tag}');
    await expect(lab.dialog.getByRole('status')).toHaveText('This stages 4 runs.');
    await lab.press(lab.dialog, 'Run');
  });

  await expect(lab.card('one')).toContainText('lacks keep_running');
  await expectNoFindings(page, 'staged');
  server.write('train.py', 'raise SystemExit(1)');
  await lab.press(lab.card('one'), 'Compare Runs');
  const tab = page.locator('.dask-offload-compare');
  const table = tab.getByRole('table', { name: 'Runs' });
  const ids = table.locator('tbody td:nth-child(2)');
  const figure = tab.getByRole('figure', { name: 'loss by Step' });
  await expect(table.getByRole('row').nth(1)).toContainText(/running10<b>19$/);
  await expect(figure.locator('canvas')).toBeVisible();
  await expect(figure).not.toContainText('Run 2');

  server.write('gate', '');
  await lab.press(table, 'loss');
  await expect(table.getByText('completed')).toHaveCount(4);
  await expect(ids).toHaveText(['2', '4', '1', '3']);
  await expect(figure).toContainText(/Run 2.*Run 4.*Run 1/);

  await lab.press(table, 'loss');
  await expect(ids).toHaveText(['1', '4', '2', '3']);
  await tab.getByLabel('Curve of run 4').uncheck();
  await expect(figure).not.toContainText('Run 4');
  await tab.getByLabel('Filter runs').fill('Loss<9 lr!=nan');
  await expect(ids).toHaveText(['1', '4', '2']);
  const look = (name: string) =>
    inEachTheme(page, THEMES.slice(0, 2).reverse(), theme =>
      expectNoFindings(page, `${theme}, ${name}`),
    );
  await look('3 runs');
  const card = lab.card('one');
  const run = (id: number) => card.getByRole('listitem', { name: `Run ${id}`, exact: true });
  await expect(run(4)).toContainText(/ · snapshot.*Rerun Snapshot/);

  await test.step('300 trials are counted first', async () => {
    await server.api('PATCH', 'clusters/one', { scaling: { mode: 'fixed', jobs: 0 } });
    await page.sidebar.openTab('filebrowser');
    await page.locator('.jp-DirListing').getByText('train.py').click({ button: 'right' });
    await page.getByRole('menuitem', { name: 'Run on Cluster' }).click();
    await lab.dialog.getByLabel('Arguments').fill('{wd} {opt}');
    await lab.dialog.getByLabel('Params').fill('wd=[1e-5:1e-1:log]\nopt=[adam,sgd]');
    await lab.dialog.getByLabel('Trials').fill('300');
    await expect(lab.dialog.getByRole('status')).toHaveText('This stages 300 runs.');
    await lab.press(lab.dialog, 'Run');
    await expect(lab.dialog).toContainText('Stage 300 runs?');
    await lab.press(lab.dialog, 'Stage');
    await expect(card.getByRole('listitem', { name: 'Sweep 5' })).toContainText('300 staged');
  });

  await test.step('one sweep has only its own columns, and a row opens its log', async () => {
    // As if a job had run the first 290, which would take it minutes.
    const { log_path } = await server.api<Run>('GET', 'clusters/one/runs/5');
    const change: Record<number, object> = {};
    for (let id = 5; id < 295; id++) {
      const lines = [1, 2, 3].map(
        n => `epoch: ${n} val_loss: ${(1 + (id % 17)) / n / 7} acc: ${(n * id) / 1000}\n`,
      );
      fs.writeFileSync(path.join(path.dirname(log_path), `${id}.log`), lines.join(''));
      change[id] = { state: 'completed', attempts: 2, started: 1, ended: 61, seconds: 180 };
    }
    const journal = path.join(server.folder, 'state/clusters/one/runs.jsonl');
    fs.appendFileSync(journal, `${JSON.stringify({ format: 1, change })}\n`);
    await tab.getByLabel('Filter runs').fill('');
    await tab.getByLabel('Runs to show').selectOption('5');
    await expect(tab.getByRole('status')).toHaveText('300 of 304 runs');
    await expect(table.getByRole('columnheader')).toHaveText(
      'Curve id name state wd opt epoch val_loss acc'.split(' '),
    );
    await lab.press(table, 'val_loss');
    await expect(ids.first()).toHaveText('17');
    await tab.getByLabel('Curve of run 34', { exact: true }).uncheck();
    await expect(tab.getByRole('figure', { name: 'val_loss by Epoch' })).toContainText('Run 85');
    await look('300 runs');
    await lab.press(card, 'Older runs');
    await expect(run(294)).toContainText('3 min in 2 attempts');
    await table.getByRole('cell', { name: 'completed' }).first().click();
    await expect(page.getByRole('log', { name: 'one: run 17 log' })).toContainText('epoch: 3');
  });

  await test.step('a reload brings it back as it was', async () => {
    await tab.getByLabel('Log scale').check();
    const saved = page.waitForResponse(
      response =>
        response.url().includes('workspaces') &&
        !!response.request().postData()?.includes('acc==0.051'),
    );
    await tab.getByLabel('Filter runs').fill('acc==0.051');
    await saved;
    await lab.load(`${server.url}/lab`);
    await expect(ids).toHaveText(['17']);
    await expect(tab.getByLabel('Runs to show')).toHaveValue('5');
    await expect(tab.getByLabel('Log scale')).toBeChecked();
    await expect(table.locator('[aria-sort]')).toHaveText('val_loss');
    await tab.getByLabel('Filter runs').fill('');
  });

  await test.step('a selection is deleted, and a sweep is stopped and deleted', async () => {
    await tab.getByLabel('Runs to show').selectOption('Ticked runs');
    await lab.press(tab, 'Delete 4 Runs…');
    await expect(lab.dialog).toContainText('Runs 17, 51, 68, …');
    await lab.press(lab.dialog, 'Delete');
    await expect(tab.getByRole('status')).toHaveText('300 of 300 runs');
    await (await lab.details('one')).getByText(/^Runs:/).click();
    const sweep = card.getByRole('listitem', { name: 'Sweep 5' });
    await lab.press(sweep, 'Stop All');
    await expect(lab.dialog).toContainText('Stop 10 runs?');
    await lab.press(lab.dialog, 'Stop');
    await expect(sweep).toContainText('286 completed · 10 stopped');
    await lab.press(sweep, 'Delete All');
    await lab.press(lab.dialog, 'Delete');
    await lab.press(run(3), 'Delete');
    await lab.press(lab.dialog, 'Delete');
    await expect(tab.getByRole('status')).toHaveText('3 of 3 runs');
  });

  await test.step('an executed notebook is a link', async () => {
    server.writeNotebook('fit.ipynb', '"executed".upper()');
    await server.api('POST', 'clusters/one/runs', { file: 'fit.ipynb' });
    await server.api('PATCH', 'clusters/one', { scaling: { mode: 'fixed', jobs: 1 } });
    await run(305)
      .getByRole('button', { name: /^fit\.run-305/ })
      .click();
    await expect(lab.notebook).toContainText('EXECUTED');
  });
});
