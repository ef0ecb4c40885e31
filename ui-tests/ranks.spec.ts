import { expect, LAPTOP, test } from './support/fixtures';
import { expectNoFindings } from './support/looks';

test.use(LAPTOP);

test('a script is run in ranks, and each has its log', async ({ lab, page, server }) => {
  await server.create({ name: 'two', kind: 'local', cores: 2, workers_per_job: 1 });
  server.write('ranks.sh', 'echo "I am rank $RANK"; [ $RANK = 0 ] && sleep 600');
  await page.sidebar.openTab('filebrowser');
  await lab.execute('filebrowser:refresh');
  await page.getByText('ranks.sh').click({ button: 'right' });
  await page.getByRole('menuitem', { name: 'Run on Cluster' }).click();
  await lab.dialog.getByLabel('Ranks').fill('3');
  await lab.press(lab.dialog, 'Run');
  await expect(lab.dialog).toContainText('raise cores in the spec');
  await lab.dialog.getByLabel('Ranks').fill('all');
  await lab.press(lab.dialog, 'Run');

  const row = lab.card('two').getByRole('listitem', { name: 'Run 1' });
  await expect(row).toContainText('Rank 1 failed first');
  await expect(row).toContainText('2 ranks');
  await row.getByText("Each rank's log").click();
  await expectNoFindings(page, 'ranks');
  await lab.press(row, 'Log of rank 1 of run 1');
  await expect(page.getByRole('log', { name: 'two: run 1, rank 1 log' })).toHaveText('I am rank 1');
});
