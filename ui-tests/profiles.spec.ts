import { Site } from '../labextension/src/api/types';
import { expect, test } from './support/fixtures';
import { expectNoFindings, inEachTheme, THEMES } from './support/looks';
import { slurm } from './support/programs';

const IDLE = { kind: 'slurm', scaling: { mode: 'fixed', jobs: 0 } };

test('a profile is taken whole, can be edited, and changes no cluster unasked', async ({
  lab,
  page,
  server,
}) => {
  const { dialog, form } = lab;
  await server.api('PUT', 'profiles/CPU', { ...IDLE, cores: 2, prologue: ['echo one'] });
  const saveAs = async (name: string) => {
    await dialog.getByRole('textbox', { name: 'Profile name' }).fill(name);
    await lab.press(dialog, 'Save');
  };

  await test.step('the GPU of the last request does not stay under a CPU profile', async () => {
    await lab.openForm();
    await lab.field('Name').fill('gpu');
    await lab.field('GPU').selectOption('t4');
    await lab.press(form, 'Start');
    await expect(lab.state('gpu')).toHaveText('Running');
    await lab.openForm();
    await expect(lab.field('GPU')).toHaveValue('t4');
    await lab.field('Name').fill('cpu');
    await lab.field('Profile').selectOption('CPU');
    await expect(lab.field('GPU')).toHaveValue('no gpu');
    await lab.press(form, 'Start');
    await lab.press(lab.card('cpu'), 'Stop');
    await expect(lab.state('cpu')).toHaveText('Stopped');
    const { spec, resolved } = await server.cluster('cpu');
    expect(spec).toEqual({ name: 'cpu', kind: 'slurm', profile: 'CPU' });
    expect(resolved).toMatchObject({ gpus: 0, cores: 2 });
  });

  await test.step('Edit shows default scaling rightly before any check has answered', async () => {
    await page.route('**/api/check*', () => undefined);
    await lab.pickFromMenu(lab.card('gpu'), 'Edit');
    await expect(form.getByRole('radio', { name: 'On demand' })).toBeChecked();
    await expect(lab.field('Most jobs')).toHaveValue('1');
    await lab.press(form, 'Cancel');
    await page.unrouteAll();
  });

  await test.step("its prologue is text, and a bad name is the dialog's matter", async () => {
    await lab.openForm();
    await lab.unfold('Size', 'Advanced');
    await expect(lab.field('Prologue')).toHaveValue('echo one');
    await lab.field('Prologue').fill('echo one\necho two');
    await lab.field('Cores per job').fill('3');
    await lab.pickFromMenu(form, 'Save as Profile');
    await saveAs('x'.repeat(70));
    await expect(dialog.getByRole('textbox')).toHaveAccessibleDescription(
      /70 characters, and the limit is 64/,
    );
    await expect(dialog.getByRole('textbox')).toHaveValue('x'.repeat(70));
    await expect(form.locator('[aria-invalid=true]')).toHaveCount(0);
    await expectNoFindings(page, 'a refused name');
    await lab.press(dialog, 'Cancel');
    await inEachTheme(page, THEMES.slice(0, 2), theme => expectNoFindings(page, `${theme}, Slurm`));
  });

  await test.step('saving over it asks, and works while the name of the cluster is taken', async () => {
    await lab.field('Name').fill('gpu');
    await lab.pickFromMenu(form, 'Save as Profile');
    await saveAs('CPU');
    await expect(dialog).toContainText(/Replace profile CPU\?.*next start: cpu\./);
    await lab.press(dialog, 'Replace');
    await expect
      .poll(async () => (await server.cluster('cpu')).resolved)
      .toMatchObject({ cores: 3, prologue: ['echo one', 'echo two'] });
  });

  await test.step('deleting it asks, and its cluster keeps its values', async () => {
    await expect(form).toHaveAttribute('aria-busy', 'false');
    await lab.pickFromMenu(form, 'Delete Profile');
    await expect(dialog).toContainText('keep its values: cpu.');
    await lab.press(dialog, 'Delete');
    await expect(lab.field('Profile').locator('option')).toHaveText(['None', 'Medium GPU']);
    await expect(lab.field('Cores per job')).toHaveValue('3');
    await lab.press(form, 'Cancel');
    expect((await server.api<Site>('GET', 'site')).profiles).toHaveLength(1);
    await expect(await lab.details('cpu')).toContainText(/Scaled to no jobs.*Each job3 cores/);
    await lab.openForm();
    await expect(lab.field('Cores per job')).toHaveValue('3');
    await lab.press(form, 'Cancel');

    await lab.pickFromMenu(lab.card('cpu'), 'Edit');
    await expect(lab.field('Profile').locator(':checked')).toHaveText('CPU · deleted');
    await lab.press(form, 'Save and Start');
    await expect(lab.state('cpu')).toHaveText('Running');
    await lab.pickFromMenu(lab.card('cpu'), 'Duplicate');
    await expect(lab.field('Profile')).toHaveValue('');
    await expect(lab.field('Cores per job')).toHaveValue('3');
  });

  await test.step('a form that pasted code has filled is not discarded unasked', async () => {
    await lab.pickFromMenu(form, 'Paste SLURMCluster');
    await form.getByLabel('A SLURMCluster call').fill('SLURMCluster(cores=5, memory="8GiB")');
    await lab.press(form, 'Fill the Form');
    await expect(lab.field('Cores per job')).toHaveValue('5');
    await lab.runFromPalette('New Dask Cluster');
    await expect(dialog).toContainText('Discard the open form?');
    await lab.press(dialog, 'Discard');
    await expect(lab.field('Cores per job')).toHaveValue('3');
    await lab.press(form, 'Cancel');
  });

  await test.step('a double click on Start does not stop it again', async () => {
    await lab.press(lab.card('cpu'), 'Stop');
    await lab.press(lab.card('cpu'), 'Start');
    const stops: string[] = [];
    page.on('request', request => request.url().includes('/stop') && stops.push(request.url()));
    await expect(lab.card('cpu').getByRole('button', { name: 'Stop' })).toBeEnabled();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await expect(lab.state('cpu')).toHaveText('Running');
    expect(stops).toEqual([]);
  });

  await test.step('the form counts the GPUs that were taken a moment ago', async () => {
    const all = ['--partition=HouseCats', '--gres=gpu:t4:4', '--output=/dev/null'];
    const blocker = slurm('sbatch', '--parsable', ...all, '--wrap=sleep 300');
    try {
      await expect.poll(() => slurm('squeue', '-h', '-j', blocker, '-o', '%T')).toBe('RUNNING');
      await lab.openForm();
      await expect(lab.field('GPU')).toContainText('t4 · 0 of 4 free');
    } finally {
      slurm('scancel', blocker);
    }
  });
});
