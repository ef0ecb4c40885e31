import { expect, test } from './support/fixtures';
import { expectNoFindings, inEachTheme, THEMES } from './support/looks';

test('CPU jobs are added in the form, and the card shows and scales each pool', async ({
  lab,
  page,
  server,
}) => {
  await page.setViewportSize({ width: 900, height: 1200 });
  await page.sidebar.setWidth(250);
  await lab.openForm();
  await lab.field('Name').fill('mix');
  await expect(lab.form.getByRole('button', { name: 'Add CPU Jobs' })).toHaveCount(0);
  await lab.field('GPU').selectOption('t4');
  await lab.press(lab.form, 'Add CPU Jobs');

  const fields = lab.form.getByRole('group', { name: 'Pool cpu' });
  await expect(fields.getByLabel('Pool name')).toBeFocused();
  await fields.getByLabel('Cores per job').fill('4000');
  await expect(fields.getByLabel('Cores per job')).toHaveAttribute('aria-invalid', 'true');
  await fields.getByLabel('Cores per job').fill('2');
  await fields.getByLabel('Memory per job').fill('4g');
  await expect(lab.form.getByRole('status')).toContainText(/At most 2.jobs.*1.GPU.*3.cores/);
  await expectNoFindings(page, 'form');
  await lab.press(lab.form, 'Start');
  await expect(lab.state('mix')).toHaveText('Running');
  expect((await server.cluster('mix')).spec.pools).toEqual({ cpu: { cores: 2, memory: '4g' } });

  const card = await lab.details('mix');
  const pool = (name: string) => card.getByRole('group', { name: `Pool ${name}` });
  await lab.press(card, 'Scale');
  await card.getByLabel('Pool', { exact: true }).selectOption('cpu');
  await card.getByRole('radio', { name: 'Fixed' }).check();
  await lab.press(card, 'Apply');
  await expect(pool('cpu')).toContainText(/1 fixed job.*Core hours.*Job \d+ · Running/);
  await expect(pool('main')).toContainText(/1.×.t4.*0–1 on demand.*GPU hours/);
  await expect(pool('main').getByRole('listitem')).toHaveCount(0);
  await lab.press(card, 'Scale');
  await inEachTheme(page, THEMES.slice(0, 2), theme => expectNoFindings(page, theme));

  await test.step('Run on Cluster asks for the pool', async () => {
    server.write('where.sh', 'test "$DASK_OFFLOAD_POOL" = cpu');
    await page.sidebar.openTab('filebrowser');
    await lab.execute('filebrowser:refresh');
    await page.getByText('where.sh').click({ button: 'right' });
    await page.getByRole('menuitem', { name: 'Run on Cluster' }).click();
    await lab.dialog.getByLabel('Pool').selectOption('cpu');
    await expect(lab.dialog.getByLabel('Give each run a GPU')).toHaveCount(0);
    await expectNoFindings(page, 'run');
    await lab.press(lab.dialog, 'Run');
    await expect.poll(async () => (await server.cluster('mix')).runs.completed).toBe(1);
  });
});
