import type { INotebookContent } from '@jupyterlab/nbformat';
import type { NotebookPanel } from '@jupyterlab/notebook';
import { readFileSync } from 'node:fs';
import * as path from 'node:path';

import { expect, NO_JOBS, test } from './support/fixtures';
import { queuedJobs, slurm } from './support/programs';

const LOAD = '%load_ext dask_offload';
const WHERE = `import os
job = os.environ["SLURM_JOB_ID"]
print("job", job, "has GPU", os.environ["CUDA_VISIBLE_DEVICES"])`;

test('by mouse, from a plain notebook to a cell that ran on a GPU job', async ({
  lab,
  page,
  server,
}) => {
  server.writeNotebook('plain.ipynb', WHERE);
  await page.setViewportSize({ width: 1280, height: 720 });
  await lab.execute('docmanager:open', { path: 'plain.ipynb' });
  await lab.pressOffload(0);

  await test.step('with no cluster the form opens, and what it needs is in sight', async () => {
    await lab.field('Name').fill('gpu');
    await expect(lab.field('GPU')).toHaveValue('any gpu');
    await lab.togglePanel();
    await lab.pressOffload(0);
    await lab.field('GPU').selectOption('a100');
    await expect(lab.form.getByRole('status')).toContainText('1 GPU');
    for (const label of ['GPU', 'Partition', 'Walltime']) {
      await expect(lab.field(label)).toBeInViewport({ ratio: 1 });
    }
    await expect(lab.form.getByRole('button', { name: 'Start' })).toBeInViewport({ ratio: 1 });
    const body = lab.form.locator('.dask-offload-body');
    expect(await body.evaluate(node => node.scrollHeight - node.clientHeight)).toBe(0);
    await lab.press(lab.form, 'Start');
    await lab.expectCells(LOAD, `%%offload gpu\n${WHERE}`);
    await expect(lab.cell(1)).toHaveAttribute('data-dask-offload', 'gpu');
  });

  const output = lab.cell(1).locator('.jp-OutputArea');
  await test.step('its wait is one sentence, of which nothing is saved', async () => {
    const all = ['--partition=BigCats', '--gres=gpu:a100:2', '--output=/dev/null'];
    const blocker = slurm('sbatch', '--parsable', ...all, '--wrap=sleep 300');
    try {
      await lab.notebook.locator('[data-jp-item-name=run]').click();
      await expect(output).toHaveText(
        /^Waiting \d+ s for gpu: its job waits for a100 GPUs to become free[^.]*\.$/,
      );
    } finally {
      slurm('scancel', blocker);
    }
    await expect(lab.cell(1).locator('.jp-InputPrompt')).toHaveText('[2]:');
    await expect(output).toHaveText(
      new RegExp(`^job (${queuedJobs().join('|')}) has GPU \\d\\s*$`),
    );
    await lab.execute('docmanager:save');
    const saved = readFileSync(path.join(server.root, 'plain.ipynb'), 'utf8');
    expect((JSON.parse(saved) as INotebookContent).cells[1]).toMatchObject({
      outputs: [{ output_type: 'stream' }],
    });
  });

  await test.step('the saved notebook passes under nbclient', () =>
    server.runNotebook('plain.ipynb'));
});

test('by keyboard alone, the same', async ({ lab, page, server }) => {
  const { keyboard } = page;
  await lab.togglePanel();
  server.writeNotebook('keys.ipynb', WHERE);
  await lab.execute('docmanager:open', { path: 'keys.ipynb' });
  await expect(lab.cell(0)).toBeFocused();
  await keyboard.press('ControlOrMeta+Shift+O');
  await expect(lab.field('Name')).toBeFocused();
  // Past the profile and the choice of Slurm.
  for (let presses = 0; presses < 3; presses++) {
    await keyboard.press('Tab');
  }
  await keyboard.type('t4');
  await expect(lab.field('GPU')).toHaveValue('t4');
  await keyboard.press('Tab');
  await keyboard.press('Tab');
  await keyboard.type('10m\n');
  await lab.expectCells(LOAD, `%%offload cluster\n${WHERE}`);
  await expect(lab.cell(1)).toBeFocused();
  await keyboard.press('Shift+Enter');
  await expect(lab.cell(1).locator('.jp-OutputArea')).toContainText(/job \d+ has GPU \d/);
  expect(slurm('scontrol', 'show', 'job', queuedJobs()[0] ?? '')).toMatch(/gpu:t4:1/);

  await test.step('the card shows the notebook, and interrupts and restarts its remote kernel', async () => {
    const row = (await lab.details('cluster')).getByRole('listitem', { name: 'keys.ipynb' });
    await expect(row).toContainText(/Idle[\d.]+ MiB RAM/);
    await lab
      .cell(2)
      .locator('.cm-content')
      .fill(
        '%%offload cluster\nimport time\nonly_there = (n for n in "ab")\nprint("began")\ntime.sleep(600)',
      );
    await keyboard.press('Shift+Enter');
    const output = lab.cell(2).locator('.jp-OutputArea');
    await expect(output).toContainText('began');
    await expect(row).toContainText('Busy');
    await lab.press(row, 'Interrupt');
    await expect(output).toContainText('KeyboardInterrupt');
    await expect(row).toContainText(/Idle.*1 variable/);

    const [before] = (await server.cluster('cluster')).kernels;
    await lab.press(row, 'Restart');
    await expect(lab.dialog).toContainText('will lose what cannot be saved: only_there.');
    await lab.press(lab.dialog, 'Restart');
    await expect
      .poll(async () => (await server.cluster('cluster')).kernels)
      .not.toContainEqual(expect.objectContaining({ id: before?.id, variables: 1 }));
    await expect(await lab.run('%%offload cluster\nprint("still job", job)')).toContainText(
      /still job \d/,
    );

    await lab.execute('launcher:create');
    await lab.press(row, 'keys.ipynb');
    await expect(lab.notebook).toBeVisible();
  });
});

test('the button edits only text, for every selected cell', async ({ lab, page, server }) => {
  const { keyboard } = page;
  const [code, timed] = ['import os\nx = "é"', '%%time\ny = 2'];
  await server.create(NO_JOBS);
  server.writeNotebook('edits.ipynb', code, timed, '# Words');
  await lab.execute('docmanager:open', { path: 'edits.ipynb' });
  const marks = lab.notebook.locator('[data-dask-offload]');
  const expectCode = (...sources: string[]) =>
    expect.poll(async () => (await lab.sources()).slice(0, sources.length)).toEqual(sources);

  await test.step('one undo takes the line back, and the cell stays Python', async () => {
    const colours = () =>
      lab.notebook
        .locator('.cm-line span', { hasText: /^(import|"é")$/ })
        .evaluateAll(words => words.map(word => getComputedStyle(word).color));
    await expect.poll(colours).toHaveLength(2);
    const plain = await colours();
    await lab.pressOffload(0);
    await expectCode(LOAD, `%%offload small\n${code}`, timed);
    await expect(lab.cell(0).locator('.jp-InputPrompt')).toHaveText('[1]:');
    await expect(marks).toHaveCount(1);
    expect(await colours()).toEqual(plain);
    await keyboard.press('ControlOrMeta+z');
    await expectCode(LOAD, code, timed);
    await expect(marks).toHaveCount(0);

    await keyboard.press('ControlOrMeta+Shift+O');
    await expectCode(LOAD, `%%offload small\n${code}`, timed);
    await keyboard.press('Enter');
    await keyboard.press('ControlOrMeta+End');
    await keyboard.type('\nos.getpi');
    // JupyterLab gives a kernel one second to answer, and the first answer takes longer.
    await expect(async () => {
      await keyboard.press('Tab');
      await expect(lab.cell(1)).toContainText('os.getpid', { timeout: 2000 });
    }).toPass({ timeout: 60_000 });
    await lab.cell(1).locator('.cm-content').fill(code);
  });

  await test.step('among several clusters it asks, and a cell keeps its magic', async () => {
    await server.create({ ...NO_JOBS, name: 'other' });
    await lab.cell(1).locator('.jp-InputPrompt').click();
    await keyboard.press('Shift+ArrowDown');
    await lab.offloadButton.click();
    const menu = page.getByRole('menu', { name: 'Offload to' });
    await expect(menu.getByRole('menuitem')).toHaveText([/^other · 1 core/, /^small · 1 core/]);
    await menu.getByText('other').click();
    await expectCode(LOAD, `%%offload other\n${code}`, `%%offload other\n${timed}`);
    await lab.offloadButton.click();
    await expectCode(LOAD, code, timed);

    await keyboard.press('ControlOrMeta+Shift+O');
    await expect(menu).toBeVisible();
    await expect(page.locator('.lm-Menu:focus-within')).toBeVisible();
    await keyboard.press('Escape');
    await expect(lab.cell(2)).toBeFocused();
    await expectCode(LOAD, code, timed);
  });

  await test.step('home and back, a cell has its options', async () => {
    const picky = `%%offload small -o x\n${code}`;
    await lab.cell(1).locator('.cm-content').fill(picky);
    await lab.pressOffload(1);
    await expectCode(LOAD, code, timed);
    await lab.execute('dask-offload:offload-cell', { name: 'small' });
    await expectCode(LOAD, picky, timed);
    await lab.cell(1).locator('.cm-content').fill(code);
  });

  await test.step('a fresh kernel gets the magics, and the notebook no second loader', async () => {
    await page.evaluate(() =>
      (window.jupyterapp.shell.currentWidget as NotebookPanel).sessionContext.restartKernel(),
    );
    await lab.kernelIsIdle();
    await lab.execute('dask-offload:offload-cell', { name: 'small' });
    expect(await lab.ask('print(get_ipython().find_cell_magic("offload") is None)')).toBe('False');
    await lab.cell(1).locator('.cm-content').fill(code);
    await lab.execute('notebook:move-cell-up');
    await expectCode(code, LOAD, timed);
    await lab.execute('dask-offload:offload-cell', { name: 'small' });
    await expectCode(LOAD, `%%offload small\n${code}`, timed);
    await lab.cell(1).locator('.cm-content').fill(code);
  });

  await test.step('below %offload on, it writes %%here', async () => {
    const on = `${LOAD}\n%offload on small`;
    await lab.cell(0).locator('.cm-content').fill(on);
    await expect(marks).toHaveCount(2);
    await lab.pressOffload(1);
    await expectCode(on, `%%here\n${code}`, timed);
    await expect(marks).toHaveCount(1);
    await lab.offloadButton.click();
    await expectCode(on, code, timed);
    await lab.cell(3).click();
    await expect(lab.offloadButton.getByRole('button')).toBeHidden();
  });

  await test.step('in a kernel without the package, it says what to install', async () => {
    await lab.cell(0).locator('.cm-content').fill('');
    await lab.ask('import sys; sys.modules["dask_offload"] = None');
    await lab.kernelIsIdle();
    await lab.pressOffload(1);
    await expect(page.locator('.jp-Notification-Toast-warning')).toContainText(
      /needs dask-offload.*Install that package in the environment of Python 3/,
    );
    await expectCode('', code, timed);
  });
});
