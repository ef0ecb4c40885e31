import type { NotebookPanel } from '@jupyterlab/notebook';

import { expect, test } from './support/fixtures';
import { expectNoFindings, inEachTheme, THEMES } from './support/looks';

const START = `%load_ext dask_offload
import os, time
def wait_at(name):
    while not os.path.exists(name):
        time.sleep(0.05)`;
const TRAIN = `from tqdm.notebook import trange
import matplotlib.pyplot as plt
for step in trange(3, mininterval=0):
    wait_at(f"step{step}")
    if step == 1:
        plt.figure(figsize=(3, 1)), plt.plot([3, 1, 2]), plt.show()`;
const LONG = `%%offload gpu -b
print("begun", flush=True)
wait_at("end")
result = 6 * 7`;

test('a cell in the background, from its chip to its notification, and past a restart', async ({
  lab,
  page,
  server,
}) => {
  const job = { partition: 'HouseCats', gpus: 4, cores: 4, walltime: '20m' };
  await server.create({ name: 'gpu', kind: 'slurm', ...job, scaling: { mode: 'fixed', jobs: 1 } });
  const line = '%%offload gpu -o step';
  const others = ['wait_at("local")', '%%offload gpu -b\n{}["lr"]', LONG, '%offload attach', ''];
  server.writeNotebook('night.ipynb', START, `${line}\n${TRAIN}`, ...others);
  await page.setViewportSize({ width: 1200, height: 1300 });
  await lab.execute('docmanager:open', { path: 'night.ipynb' });

  const listed = lab.card('gpu').getByRole('list', { name: 'Cells in the background' });
  const toasts = page.locator('.Toastify__toast');
  const output = (index: number) => lab.cell(index).locator('.jp-OutputArea');
  const select = (index: number) => lab.cell(index).locator('.jp-InputPrompt').click();
  const send = async (index: number) => {
    await select(index);
    await page.keyboard.press('ControlOrMeta+Enter');
  };
  const restart = async () => {
    await page.evaluate(() =>
      (window.jupyterapp.shell.currentWidget as NotebookPanel).sessionContext.restartKernel(),
    );
    await expect(listed).toContainText('kernel has ended. To take it over, run %offload attach');
  };
  const menu = page.getByRole('menu', { name: 'How it runs' });
  const options = lab.notebook.locator('[data-jp-item-name=dask-offload-options] jp-button');

  await test.step("the chip's menu edits the first line, and keeps what else it has", async () => {
    await lab.kernelIsIdle();
    await send(0);
    await select(1);
    for (const [item, flags] of [
      ['All 4 Ranks', '--ranks all'],
      ['In the Background', '--ranks all --background'],
      ['One Process with 2 GPUs', '--background --gpus 2'],
      ["One Worker's Share", '--background'],
    ] as const) {
      await options.click();
      await menu.getByText(item).click();
      await expect.poll(async () => (await lab.sources())[1]).toBe(`${line} ${flags}\n${TRAIN}`);
    }
    await select(2);
    await expect(options).toBeHidden();
  });

  await test.step('its bar and its plot are live while another cell runs', async () => {
    await send(1);
    await send(3);
    await send(2);
    await expect(output(1)).toContainText(/lacks keep_running[^]*reaches its walltime in[^]*0\/3/);
    server.write('step0', '');
    await expect(output(1)).toContainText('1/3');
    server.write('step1', '');
    await expect(output(1).locator('img')).toBeVisible();
    await expect(output(1)).toContainText('2/3');
    await expect(lab.cell(2).locator('.jp-InputPrompt')).toHaveText('[*]:');
    server.write('local', '');
    await expect(output(2)).toBeEmpty();
  });

  await test.step('the margin and the card show it, and Stop names it', async () => {
    await expect(lab.cell(1)).toHaveAttribute('data-dask-offload-background', 'running');
    await expect(lab.cell(3)).toHaveAttribute('data-dask-offload-background', 'waiting');
    await expect(listed).toHaveText(
      /^night.ipynbCancel All\[2\] from tqdm.*Has run for \d.*\[3\] {}\["lr"\]Has waited .* for cell \[2\]$/,
    );
    await select(1);
    await inEachTheme(page, THEMES.slice(0, 2).reverse(), async theme => {
      await options.click();
      await expect(menu.getByText('Cancel Background Cells…')).toBeVisible();
      await expectNoFindings(page, theme);
      await page.keyboard.press('Escape');
    });
    await lab.press(lab.card('gpu'), 'Stop');
    await expect(lab.dialog).toContainText(/cell \[2\] of night.ipynb, “from tqdm.*be interrupted/);
    await lab.press(lab.dialog, 'Cancel');
  });

  await test.step('with the tab closed, an error is told, and Show goes to its cell', async () => {
    await lab.execute('docmanager:save');
    await lab.execute('application:close-all');
    server.write('step2', '');
    const failure = toasts.filter({ hasText: 'failed' });
    await expect(failure).toContainText(/Cell \[3\] of night.ipynb failed after .*KeyError: 'lr'/);
    await expect(listed).toBeHidden();
    await lab.press(failure, 'Show');
    await expect(lab.cell(3)).toHaveClass(/jp-mod-active/);
    await expect(toasts).toHaveCount(0);
    await lab.kernelIsIdle();
    await lab.ask('%offload cancel');
  });

  await test.step('the card cancels a cell', async () => {
    await send(4);
    await expect(output(4)).toContainText('begun');
    await lab.press(listed, 'Cancel');
    await lab.press(lab.dialog, 'Interrupt');
    await expect(output(4)).toContainText('KeyboardInterrupt');
    await expect(listed).toBeHidden();
    await expect(lab.cell(4)).not.toHaveAttribute('data-dask-offload-background');
  });

  await test.step('after a restart, the new kernel attaches and gets the result', async () => {
    await send(4);
    await expect(listed).toContainText('Has run for');
    await expect(output(4)).toContainText('begun');
    await restart();
    await page.screenshot({ path: test.info().outputPath('alone.png') });
    await send(0);
    await expect(output(0)).toContainText('Run: %offload attach');
    await send(5);
    await expect(output(5)).toContainText('begun');
    await expect(listed).toHaveText(/^night.ipynbCancel\[\d\] print.*Has run for [\w ]+$/);
    server.write('end', '');
    await expect(toasts).toHaveText(/^Cell \[\d\] of night.ipynb completed after [\w ]+\.Show$/);
    await expect(await lab.run('print(result)')).toHaveText('42');
  });

  await test.step('an end is told with no kernel too, and a reload repeats none', async () => {
    await lab.run('%%offload gpu -b\nwait_at("last")');
    await expect(listed).toContainText('Has run for');
    await restart();
    server.write('last', '');
    await expect(toasts).toHaveText([/completed after .* Run %offload attach to get what is kept/]);
    await page.screenshot({ path: test.info().outputPath('told.png') });
    await lab.execute('docmanager:save');
    await lab.load(`${server.url}/lab`);
    await expect(page.getByRole('button', { name: /^Dask jobs/ })).toBeVisible();
    await expect(page.locator('.jp-Notification-Status')).toHaveText('0');
  });
});
