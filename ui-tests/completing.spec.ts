import { expect, LAPTOP, NO_JOBS, test } from './support/fixtures';

test.use(LAPTOP);

// Its size keeps `weights` in the job, and `west` comes home.
const MAKE = `%%offload small
import numpy
weights = numpy.zeros((300, 2**20), "uint8")
west = 1`;

test('Tab and Shift+Tab know a variable that has stayed in the job', async ({
  lab,
  page,
  server,
}) => {
  const { keyboard } = page;
  await server.create({ ...NO_JOBS, memory: '2g', scaling: { mode: 'fixed', jobs: 1 } });
  server.writeNotebook('remote.ipynb', '');
  await lab.execute('docmanager:open', { path: 'remote.ipynb' });
  await lab.run('%load_ext dask_offload');
  await lab.run(MAKE);
  const editor = lab.cell(2).locator('.cm-content');
  const choices = page.locator('.jp-Completer-item');

  // JupyterLab gives up on a kernel after a second, which its first completions may take.
  const complete = async (typed: string, offered: string[]) => {
    await expect(async () => {
      await editor.fill('');
      await keyboard.type(typed);
      await keyboard.press('Tab');
      await expect(choices).toContainText(offered, { timeout: 3000 });
    }).toPass({ timeout: 60_000 });
    await choices.filter({ hasText: offered[0] }).click();
  };

  await test.step('Tab completes its name, and Shift+Tab describes it', async () => {
    await complete('we', ['weights', 'west']);
    await expect(editor).toHaveText('weights');
    await expect(choices.first()).toBeHidden();
    await editor.press('Shift+Tab');
    await expect(page.locator('.jp-Tooltip')).toContainText(/Remote:\s+weights has 300 MiB/);
    await expect(page.locator('.jp-Tooltip')).toContainText('ndarray');
    await keyboard.press('Escape');
  });

  await test.step('Tab offers its attributes', async () => {
    await complete('weights.res', ['reshape', 'resize']);
    await expect(editor).toHaveText('weights.reshape');
  });
});
