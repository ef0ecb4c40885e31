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
  await inEachTheme(page, THEMES.slice(0, 2).reverse(), theme => expectNoFindings(page, theme));

  await lab.press(table, 'loss');
  await expect(ids).toHaveText(['1', '4', '2', '3']);
  await tab.getByLabel('Curve of run 4').uncheck();
  await expect(figure).not.toContainText('Run 4');
  await tab.getByLabel('Filter runs').fill('loss<2');
  await expect(ids).toHaveText(['4', '2']);
});
