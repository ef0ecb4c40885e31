import AxeBuilder from '@axe-core/playwright';

import { crowd } from './support/crowd';
import { expect, LAPTOP, NO_JOBS, test } from './support/fixtures';

test.use(LAPTOP);

const THEMES = ['JupyterLab Light', 'JupyterLab Dark', 'JupyterLab Dark High Contrast'];
const OURS = '.dask-offload-panel, .dask-offload-status, .dask-offload-pane, .dask-offload-picker';

test('a crowded panel fits 250 px, and axe finds nothing serious in any theme', async ({
  lab,
  page,
  server,
}, testInfo) => {
  const expectNoFindings = async (name: string) => {
    await page.screenshot({ path: testInfo.outputPath(`${name}.png`) });
    // Legacy mode spares a second page, and Dask's own pages in the frames are not ours to judge.
    const axe = new AxeBuilder({ page }).setLegacyMode().include(OURS);
    const { violations } = await axe
      .options({ iframes: false, resultTypes: ['violations'] })
      .analyze();
    const findings = violations
      .filter(({ impact }) => impact === 'serious' || impact === 'critical')
      .flatMap(({ id, nodes }) => nodes.map(node => `${id}: ${node.html} ${node.failureSummary}`));
    expect.soft([...new Set(findings)], name).toEqual([]);
    const overflow = await lab.panel
      .locator('.dask-offload-body')
      .evaluate(body => body.scrollWidth - body.clientWidth);
    expect.soft(overflow, name).toBe(0);
  };

  await expect(lab.panel).toContainText('No clusters yet');
  await page.sidebar.setWidth(250);
  await expectNoFindings('first run');

  await server.create(NO_JOBS);
  await server.api(
    'POST',
    'clusters/small/runs',
    Array(12).fill({ command: ['echo', 'x'.repeat(60)] }),
  );
  await lab.card('small').getByText('Runs: 12 staged').press('Enter');
  await expect(lab.state('small')).toHaveText('Running');
  await lab.press(lab.card('small'), 'Plots…');
  await expect(lab.dialog.getByRole('searchbox')).toBeFocused();
  await expectNoFindings('plots');
  await page.keyboard.press('Escape');

  const real = await server.cluster('small');
  const noRuns = { ...real.runs, staged: 0 };
  const [big, ...others] = crowd({ ...real, runs: noRuns }, 18, index => (index ? 1 : 200));
  const explanation = 'It failed with exit code 127 before its workers started.';
  const log_tail = 'job.sh: line 14: module: command not found';
  const job = { state: 'failed', attention: 'user', exit_code: 127, workers: 0, gpus: [] };
  const failure = {
    state: 'failed',
    attention: 'user',
    message: `Its jobs keep failing. Job 4811: ${explanation}`,
    log_tail,
    jobs: [{ ...big?.jobs[0], ...job, id: '4811', explanation, log_tail }],
  };
  const longName = `a-${'long'.repeat(15)}`;
  const clusters = [
    { ...big, name: 'a-sweep', stale_modules: ['models.transformer'] },
    { ...big, ...failure, name: longName },
    real,
    ...others,
  ];
  let isOffline = false;
  await page.route(/api\/clusters\?/, route =>
    isOffline ? route.abort() : route.fulfill({ json: clusters }),
  );
  const jobs = lab.card('a-sweep').getByRole('listitem');
  await expect(jobs).toHaveText([
    /50 jobs · Running.*4812_0–49/,
    /150 jobs · Waiting.*4812_50–199/,
  ]);
  await expect(
    page.getByRole('button', { name: 'Dask jobs: 67 jobs · 67 GPUs · 150 jobs waiting' }),
  ).toBeVisible();
  await lab.execute('dask-offload:open-plot', { name: longName, plot: 'progress' });
  await expect(lab.card(longName).getByRole('listitem', { name: 'Job 4811' })).toBeInViewport();

  for (const theme of THEMES) {
    await lab.execute('apputils:change-theme', { theme });
    await expect(page.locator('body')).toHaveAttribute('data-jp-theme-name', theme);
    await expect(page.locator('#jupyterlab-splash')).toHaveCount(0);
    await expectNoFindings(`${theme}, cards`);
    await lab.openForm();
    await lab.field('Memory per job').fill('192');
    await expect(lab.field('Memory per job')).toHaveAccessibleDescription(/needs a unit/);
    await expectNoFindings(`${theme}, form`);
    await lab.press(lab.form, 'Cancel');
  }

  await test.step('a group unfolds to its jobs', async () => {
    await jobs.getByText('4812_0–49').press('Enter');
    await expect(jobs.getByRole('button', { name: 'Log of job 4812_7' })).toBeVisible();
  });

  await test.step('offline, the cards stay and are marked, until the server is back', async () => {
    isOffline = true;
    await expect(lab.panel.getByRole('alert')).toContainText(/does not answer.*out of date/);
    await expect(page.getByRole('button', { name: /^Dask jobs: .*last known/ })).toBeVisible();
    await expect(lab.panel.getByRole('region')).toHaveCount(20);
    isOffline = false;
    await lab.press(lab.panel, 'Refresh Dask Clusters');
    await expect(lab.panel.getByRole('alert')).toHaveCount(0);
  });

  await test.step("with the clusters hidden, only the dashboard's controls are left", async () => {
    await lab.press(lab.panel, 'Dashboard and settings');
    await page.getByRole('menu').getByText('Hide Dask Clusters').click();
    await expect(lab.panel.getByRole('button')).toHaveText(['', 'Dashboard', 'Plots…', 'Address…']);
    await expectNoFindings('clusters hidden');
  });
});
