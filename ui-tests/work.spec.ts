import type { NotebookPanel } from '@jupyterlab/notebook';
import { readFileSync } from 'node:fs';
import * as path from 'node:path';

import { expect, LAPTOP, NO_JOBS, test } from './support/fixtures';
import { Lab } from './support/lab';

test.use(LAPTOP);

const ONE_WORKER = { name: 'one', kind: 'local', cores: 1 };

test('a notebook is connected, offloads a cell and a function, and reloads a module', async ({
  lab,
  page,
  server,
}) => {
  const { snippet } = await server.create(ONE_WORKER);
  server.write('recipe.py', 'def answer():\n    return "before"\n');
  const card = lab.card('one');

  await test.step('a new kernel gets a client, once that is asked for', async () => {
    await lab.execute('dask-offload:connect-kernels');
    await expect(lab.state('one')).toHaveText('Running');
    await lab.execute('notebook:create-new', { kernelName: 'python3' });
    const output = await lab.run('import recipe\nclient.submit(recipe.answer).result()');
    await expect(output).toContainText('before');
  });

  await server.create(NO_JOBS);

  await test.step('an edited module is flagged, and loaded by the button', async () => {
    server.write('recipe.py', 'def answer():\n    return "afterwards"\n');
    await expect(card.getByRole('note')).toContainText('before your edits to recipe');
    await lab.press(card, 'Reload Modules');
    await expect(card.getByRole('note')).toHaveCount(0);
    const output = await lab.run('client.submit(recipe.answer, pure=False).result()');
    await expect(output).toContainText('afterwards');
  });

  await test.step('the inserted cell and function run on a worker', async () => {
    await lab.pickFromMenu(card, 'Insert Offloaded Cell');
    await expect
      .poll(async () => (await lab.sources()).slice(2))
      .toEqual(['%load_ext dask_offload', '%%offload one\n', '']);
    await page.keyboard.insertText('import os\nprint("pid", os.getpid())');
    await page.keyboard.press('Shift+Enter');
    const output = lab.notebook.locator('.jp-Cell').nth(3).locator('.jp-OutputArea');
    await expect(output).toContainText(/pid \d+/);
    expect(server.processesOf('one')).toContain(/pid (\d+)/.exec(await output.innerText())?.[1]);

    await lab.pickFromMenu(card, 'Insert Offloaded Function');
    await expect
      .poll(async () => (await lab.sources())[4])
      .toContain('@dask_offload.offload("one")');
    await expect(await lab.run('\n\nwork.submit(40).result() + 2')).toContainText('42');
  });

  await test.step('a card that is dragged into the notebook becomes a cell', async () => {
    await card.getByRole('heading').hover();
    await page.mouse.down();
    const cell = await lab.notebook.locator('.jp-Cell').last().boundingBox();
    await page.mouse.move((cell?.x ?? 0) + 30, (cell?.y ?? 0) + 10, { steps: 4 });
    await page.mouse.up();
    await expect.poll(() => lab.sources()).toContain(snippet);
  });

  const clientIsOn = (name: string) =>
    expect.poll(() => lab.ask('print(client.cluster.name)')).toBe(name);
  const select = (name: string) => lab.card(name).getByRole('heading').click();

  await test.step('the client follows the selection, but asks before it leaves futures', async () => {
    await lab.ask('kept = client.submit(abs, -7)');
    await select('small');
    const toast = page.locator('.jp-Notification-Toast-warning');
    await expect(toast).toContainText('holds futures');
    await clientIsOn('one');
    await lab.press(toast, 'Move It');
    await clientIsOn('small');
    expect(await lab.ask('print(kept.result())')).toBe('7');
    await select('one');
    await clientIsOn('one');
  });

  await test.step("the user's own client stays, and a restarted kernel gets ours", async () => {
    await lab.ask('client = "mine"');
    await select('small');
    // The first of these may overtake the panel's request, but the second cannot.
    await lab.ask('');
    expect(await lab.ask('print(client)')).toBe('mine');
    await page.evaluate(() =>
      (window.jupyterapp.shell.currentWidget as NotebookPanel).sessionContext.restartKernel(),
    );
    await clientIsOn('small');
  });
});

test('a file runs on a stopped cluster, and its runs are listed under the card', async ({
  lab,
  page,
  server,
}) => {
  await server.create(ONE_WORKER);
  await server.api('POST', 'clusters/one/stop');
  await expect(lab.state('one')).toHaveText('Stopped');
  server.write(
    'train.sh',
    'echo "run $RUN_ID <b>"\nuntil [ -e gate ]; do sleep 0.2; done\necho through\nsleep 600\n',
  );
  server.write('notes.txt', '');
  const card = lab.card('one');
  const run = (id: number) => card.getByRole('listitem', { name: `Run ${id}`, exact: true });
  const item = page.getByRole('menuitem', { name: 'Run on Cluster' });

  await page.sidebar.openTab('filebrowser');
  await lab.execute('filebrowser:refresh');
  await page.getByText('notes.txt').click({ button: 'right' });
  await expect(page.getByRole('menuitem', { name: 'Rename' })).toBeVisible();
  await expect(item).toBeHidden();
  await page.keyboard.press('Escape');
  await page.getByText('train.sh').click({ button: 'right' });
  await item.click();
  await lab.press(lab.dialog, 'Run');
  await expect(run(1)).toContainText(/train\.sh.*Running · \d/);

  await test.step('its log follows live', async () => {
    await lab.press(run(1), 'Log of run 1');
    const log = page.getByRole('log', { name: 'one: run 1 log' });
    await expect(log).toContainText('run 1 <b>');
    server.write('gate', '');
    await expect(log).toContainText('through');
  });

  await test.step('Stop asks first, and Run Again stages a copy', async () => {
    await lab.press(run(1), 'Stop');
    await lab.press(lab.dialog, 'Stop');
    await expect(run(1)).toContainText('Stopped');
    server.write('train.sh', 'echo "$RUN_ID" > again\nexit 3\n');
    await lab.press(run(1), 'Run Again');
    await expect(run(2)).toContainText(/Failed.*exit code 3/);
    expect(readFileSync(path.join(server.root, 'again'), 'utf8')).toBe('2\n');
  });

  await test.step('many runs come a page at a time, by state', async () => {
    // Stop would ask first while the server still counts the run's task.
    await expect.poll(() => server.cluster('one')).toMatchObject({ tasks: 0, results: 0 });
    await lab.press(card, 'Stop');
    await expect(lab.state('one')).toHaveText('Stopped');
    await server.api('POST', 'clusters/one/runs', Array(23).fill({ command: ['true'] }));
    await expect(card).toContainText('1–10 of 25');
    await lab.press(run(25), 'Stop');
    await expect(run(25)).toContainText('Stopped');
    await lab.press(card, 'Oldest runs');
    await expect(card).toContainText('21–25 of 25');
    await card.getByLabel('Runs to show').selectOption('Failed');
    await expect(card.getByRole('listitem', { name: /^Run / })).toHaveText([/^2 train\.sh/]);
    await lab.pickFromMenu(card, 'Delete');
    await expect(lab.dialog).toContainText('The list of 25 runs will be lost.');
  });
});

test('in Notebook 7, the panel inserts code, offloads a cell, and opens a plot and a log', async ({
  page,
  server,
}) => {
  const { snippet } = await server.create(NO_JOBS);
  server.writeNotebook('seven.ipynb', '');
  const lab = new Lab(page);
  await lab.load(`${server.url}/notebooks/seven.ipynb`);
  const card = lab.card('small');
  await expect.poll(() => lab.sources()).toEqual(['']);
  await page.getByRole('menuitem', { name: 'View', exact: true }).click();
  await page.getByRole('menuitem', { name: 'Dask Clusters' }).click();

  await lab.details('small');
  await lab.press(card, 'Insert Code');
  await lab.expectCells(snippet);
  await lab.cell(0).locator('.cm-content').fill('x = 1');
  await lab.pressOffload(0);
  await lab.expectCells('%load_ext dask_offload', '%%offload small\nx = 1');
  await expect(lab.cell(1)).toHaveAttribute('data-dask-offload', 'small');
  await expect(lab.state('small')).toHaveText('Running');
  await lab.press(card, 'Plots…');
  await lab.dialog.getByRole('option', { name: 'Task Stream' }).dblclick();
  await expect(
    lab.plot('Task Stream · small').contentFrame().locator('canvas').first(),
  ).toBeVisible();
  await lab.pickFromMenu(card, 'Show Scheduler Log');
  await expect(lab.dialog.getByRole('log')).toContainText('Scheduler');
});
