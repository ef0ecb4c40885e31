import { expect, LAPTOP, NO_JOBS, test } from './support/fixtures';
import { expectNoFindings, inEachTheme, THEMES } from './support/looks';

test.use(LAPTOP);

const NOTEBOOK = '<b>.ipynb';
const NAMED = `${NOTEBOOK} will lose what cannot be saved: rows.`;

test('whatever would end a remote kernel first names what it cannot save', async ({
  lab,
  page,
  server,
}) => {
  const { dialog } = lab;
  await server.create({ ...NO_JOBS, scaling: { mode: 'fixed', jobs: 1 } });
  server.writeNotebook(NOTEBOOK, '');
  await lab.execute('docmanager:open', { path: NOTEBOOK });
  await lab.run('%load_ext dask_offload');
  await lab.run('%%offload small\nrows = (n for n in "ab")');
  const kernels = async () => (await server.cluster('small')).kernels;
  await expect.poll(kernels).toMatchObject([{ unsavable: ['rows'] }]);
  const card = await lab.details('small');

  const cancelAt = async (text: string) => {
    await expect(dialog).toContainText(text);
    await expect(dialog.getByRole('button', { name: 'Cancel', exact: true })).toBeFocused();
    await lab.press(dialog, 'Cancel');
  };

  await test.step('each asks, and Cancel ends nothing', async () => {
    await lab.press(card, 'Stop');
    await cancelAt(NAMED);
    await lab.press(card, 'Release');
    await cancelAt(NAMED);
    await lab.press(card, 'Restart');
    await cancelAt(NAMED);

    await lab.press(card, 'Scale');
    await card.getByRole('form').locator('[inputmode]').fill('0');
    await page.keyboard.press('Enter');
    await cancelAt(NAMED);

    await lab.pickFromMenu(card, 'Edit');
    await lab.unfold('Scaling');
    await lab.field('Jobs').fill('0');
    await lab.press(lab.form, 'Save');
    await cancelAt(NAMED);
    await lab.press(lab.form, 'Cancel');

    expect(await server.cluster('small')).toMatchObject({
      spec: { scaling: { jobs: 1 } },
      jobs: [{ state: 'running' }],
      kernels: [{ unsavable: ['rows'] }],
    });
  });

  await test.step('a running cell is said to be interrupted, in each theme', async () => {
    await lab.cell(2).locator('.cm-content').fill('%%offload small\nimport time; time.sleep(600)');
    await page.keyboard.press('Shift+Enter');
    await expect.poll(kernels).toMatchObject([{ busy: true }]);
    await inEachTheme(page, THEMES.slice(0, 2), async theme => {
      await lab.pickFromMenu(card, 'Delete');
      await expect(dialog).toContainText(`cell of ${NOTEBOOK} will be interrupted`);
      await expect(dialog).not.toContainText('task');
      await expectNoFindings(page, theme);
      await cancelAt(NAMED);
    });
  });

  await test.step('Stop then stops it, and Delete asks even so', async () => {
    await lab.press(card, 'Stop');
    await lab.press(dialog, 'Stop');
    await expect(lab.state('small')).toHaveText('Stopped');
    await lab.pickFromMenu(card, 'Delete');
    await expect(dialog.getByRole('paragraph')).toHaveText([
      "The cluster's settings and logs will be lost.",
    ]);
    await lab.press(dialog, 'Delete');
    await expect(lab.panel).toContainText('No clusters yet');
  });
});
