import { expect, LAPTOP, NO_JOBS, test } from './support/fixtures';
import { expectNoFindings, inEachTheme, THEMES } from './support/looks';
import { calmStates, loudStates } from './support/states';

test.use(LAPTOP);

test('every state fits 250 px and keeps still, and axe finds no fault in any theme', async ({
  lab,
  page,
  server,
}) => {
  await expect(lab.panel).toContainText('No clusters yet');
  await page.sidebar.setWidth(250);
  await expectNoFindings(page, 'first run');

  await server.create(NO_JOBS);
  await server.api(
    'POST',
    'clusters/small/runs',
    Array(12).fill({ command: ['echo', 'x'.repeat(60)] }),
  );
  await lab.details('small');
  await lab.card('small').getByText('Runs: 12 staged').press('Enter');
  await expect(lab.state('small')).toHaveText('Running');
  await lab.press(lab.card('small'), 'Plots…');
  await expect(lab.dialog.getByRole('searchbox')).toBeFocused();
  await expectNoFindings(page, 'plots');
  await page.keyboard.press('Escape');

  const real = await server.cluster('small');
  const plain = { ...real, runs: { ...real.runs, staged: 0 } };
  const [calm, loud] = [calmStates(plain), loudStates(plain)];
  let [isOffline, tick] = [false, 0];
  await page.route(/api\/clusters\?/, route =>
    isOffline
      ? route.abort()
      : route.fulfill({ json: [...calmStates(plain, tick), ...loud, real] }),
  );
  // Tall enough for every card, with JupyterLab's own panel beside them in the pictures.
  await page.setViewportSize({ width: 900, height: 2900 });
  await page.sidebar.moveTabToRight('jp-running-sessions');
  await page.sidebar.openTab('jp-running-sessions');
  await expect(lab.card('busy')).toContainText('25 min left');
  await expect(
    page.getByRole('button', { name: 'Dask jobs: 57 jobs · 57 GPUs · 152 jobs waiting' }),
  ).toBeVisible();

  await test.step('at rest a card has one main button, and all are equally high', async () => {
    const heights = new Set<number | undefined>();
    for (const { name } of calm) {
      await expect(lab.card(name).getByRole('button')).toHaveText(['', '', /^(Start|Stop)$/]);
      heights.add((await lab.card(name).boundingBox())?.height);
    }
    expect(heights.size).toBe(1);
  });

  await lab.execute('dask-offload:open-plot', { name: 'stopped', plot: 'progress' });
  await inEachTheme(page, THEMES.slice(0, 2), theme => expectNoFindings(page, `${theme}, folded`));

  await page.setViewportSize({ width: 900, height: 7400 });
  for (const { name } of [...calm, ...loud]) {
    await lab.details(name);
  }
  const jobs = lab.card('sweep').getByRole('listitem');
  await expect(jobs).toHaveText([
    /50 jobs · Running.*4812_0–49/,
    /150 jobs · Waiting.*4812_50–199/,
  ]);

  await test.step('nothing moves as figures change', async () => {
    const places = () =>
      lab.panel
        .locator('section, button, summary')
        .evaluateAll(nodes => nodes.map(node => JSON.stringify(node.getBoundingClientRect())));
    const before = await places();
    tick = 16;
    await expect(lab.card('busy')).toContainText('9 min left');
    expect(await places()).toEqual(before);
  });

  await inEachTheme(page, [...THEMES].reverse(), async theme => {
    await expectNoFindings(page, `${theme}, unfolded`);
    await lab.openForm();
    await lab.unfold('Scaling', 'Advanced');
    await lab.field('Memory per job').fill('192');
    await expect(lab.field('Memory per job')).toHaveAccessibleDescription(/needs a unit/);
    await expectNoFindings(page, `${theme}, form`);
    await lab.press(lab.form, 'Cancel');
  });

  await test.step('a warning that is dismissed moves to the details', async () => {
    const card = lab.card('warned');
    await lab.press(card, 'Dismiss');
    await expect(card.getByRole('note')).toHaveText([/before your edits/]);
    await expect(card).toContainText('has been idle for 12 min');
  });

  await test.step('a group unfolds to its jobs', async () => {
    await jobs.getByText('4812_0–49').press('Enter');
    await expect(jobs.getByRole('button', { name: 'Log of job 4812_7' })).toBeVisible();
  });

  await test.step('offline, the cards stay and are marked, until the server is back', async () => {
    isOffline = true;
    await expect(lab.panel.getByRole('alert')).toContainText(/does not answer.*out of date/);
    await expect(page.getByRole('button', { name: /^Dask jobs: .*last known/ })).toBeVisible();
    await expect(lab.panel.getByRole('region')).toHaveCount(15);
    isOffline = false;
    await lab.press(lab.panel, 'Refresh Dask Clusters');
    await expect(lab.panel.getByRole('alert')).toHaveCount(0);
  });

  await test.step("with the clusters hidden, only the dashboard's controls are left", async () => {
    await lab.press(lab.panel, 'Dashboard and settings');
    await page.getByRole('menu').getByText('Hide Dask Clusters').click();
    await expect(lab.panel.getByRole('button')).toHaveText(['', 'Dashboard', 'Plots…', 'Address…']);
    await expectNoFindings(page, 'clusters hidden');
  });
});
