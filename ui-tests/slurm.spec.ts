import { galata } from '@jupyterlab/galata';
import { writeFileSync } from 'node:fs';
import * as path from 'node:path';

import { Site } from '../labextension/src/api/types';
import { expect, test } from './support/fixtures';
import { queuedJobs, slurm } from './support/programs';

const MARKUP = '<img src=x><b>bold</b> "$(id)";';

test('from the sidebar to a result on a GPU job, and back to an empty queue', async ({
  lab,
  server,
}) => {
  await lab.openForm();
  await lab.field('Name').fill('gpu');
  await lab.field('GPU').selectOption('3g.20gb');
  await lab.field('Partition').selectOption('BigCats');
  await lab.field('Walltime').fill('10m');
  await lab.unfold('Scaling');
  await lab.form.getByRole('radio', { name: 'Fixed' }).check();
  await lab.press(lab.form, 'Start');

  await expect.poll(queuedJobs).toHaveLength(1);
  const [id = ''] = queuedJobs();
  const job = slurm('scontrol', 'show', 'job', id);
  expect(job).toMatch(/TresPerNode=gres.gpu:3g\.20gb:1/);
  expect(job).toContain('Partition=BigCats');
  expect(job).toContain('TimeLimit=00:10:00');

  const card = await lab.details('gpu');
  await lab.press(card, 'Insert Code');
  await expect.poll(() => lab.sources()).toEqual([expect.stringContaining('connect("gpu")')]);
  const output = await lab.run(`
import os
names = "SLURM_JOB_ID", "CUDA_VISIBLE_DEVICES"
future = client.submit(lambda: [os.environ[name] for name in names])
print("job {} has GPU {}".format(*future.result()))`);
  await expect(output).toContainText(new RegExp(`job ${id} has GPU \\d`));
  await expect(card).toContainText('1 × 3g.20gb');
  await expect(card.getByLabel(`Job ${id}`, { exact: true })).toContainText(
    /Running.*mig1 \d min left/,
  );
  expect(server.processesOf('gpu')).not.toEqual([]);

  await test.step('Stop asks first, since a result would be lost', async () => {
    await expect.poll(async () => (await server.cluster('gpu')).results).toBe(1);
    await lab.press(card, 'Stop');
    await expect(lab.dialog).toContainText('1 result will be lost.');
    await lab.press(lab.dialog, 'Cancel');
    expect((await server.cluster('gpu')).state).toBe('running');
    await lab.press(card, 'Stop');
    await lab.press(lab.dialog, 'Stop');
  });
  await expect(lab.state('gpu')).toHaveText('Stopped');
  await expect.poll(queuedJobs).toEqual([]);
  await expect.poll(() => server.processesOf('gpu')).toEqual([]);

  await test.step('the next form remembers the request, and proposes the open kernel', async () => {
    await lab.openForm();
    await expect(lab.field('Name')).toHaveValue('gpu-2');
    await expect(lab.field('GPU')).toHaveValue('3g.20gb');
    await expect(lab.field('Walltime')).toHaveValue('10m');
    await expect(lab.field('Kernel')).toHaveValue('python3');
  });
});

test('the form follows the site, and keeps what was typed', async ({ lab, page, server }) => {
  const { form } = lab;
  const option = (field: string, value: string) => lab.field(field).locator(`[value="${value}"]`);
  await lab.openForm();
  await lab.unfold('Size', 'Scaling');

  await test.step('a GPU narrows the partitions, which bound the rest', async () => {
    // The server may still know the site from when an earlier test held a GPU.
    await expect(async () => {
      await lab.press(form, 'Refresh Dask Clusters');
      await expect(option('GPU', 't4')).toHaveText('t4 · 4 of 4 free', { timeout: 5000 });
    }).toPass({ timeout: 90_000 });
    await lab.field('Partition').selectOption('cpu');
    await lab.field('GPU').selectOption('t4');
    await expect(option('Partition', '')).toHaveText('Default (HouseCats)');
    await expect(option('Partition', 'BigCats')).toHaveText('BigCats · has no t4');
    await expect(option('Partition', 'retired')).toContainText('down');
    await expect(lab.field('Partition').locator(':enabled')).toHaveText([/Default/, /HouseCats/]);
    await expect(lab.field('Walltime')).toHaveAccessibleDescription('Up to 30 min in HouseCats');
    await lab.field('GPUs per job').fill('2');
    await expect(option('QoS', 'lion')).toHaveText('lion · allows only 1 GPU');
    await expect(option('QoS', 'lion')).toBeDisabled();
  });

  await test.step('a refusal sits on its field, and nothing is lost or submitted', async () => {
    await lab.field('Memory per job').fill('192');
    await expect(lab.field('Memory per job')).toHaveAccessibleDescription(/needs a unit/);
    await lab.field('Memory per job').fill('64g');
    await lab.field('Walltime').fill('2h');
    await lab.press(form, 'Start');
    await expect(lab.field('Walltime')).toBeFocused();
    await expect(lab.field('Walltime')).toHaveAccessibleDescription(/30 min.*2 h/);
    await expect(lab.field('Walltime')).toHaveValue('2h');
    await expect(lab.field('Memory per job')).toHaveValue('64g');
    expect(await server.api('GET', 'clusters')).toEqual([]);
  });

  await test.step('a good request shows its totals, its start and its script', async () => {
    await lab.field('Walltime').fill('20m');
    await lab.field('Most jobs').fill('2');
    await lab.unfold('Advanced');
    await lab.field('Variables').fill(`NOTE=${MARKUP}`);
    await lab.unfold('Job script');
    await expect(form.getByRole('status')).toContainText('32 GiB per worker');
    await expect(form.getByRole('status')).toContainText(/At most 2 jobs · 4 GPUs.*128 GiB/);
    await expect(form.getByRole('status')).toContainText('Could start');
    await expect(lab.field('Job script')).toContainText('--gres=gpu:t4:2');
    await expect(lab.field('Job script')).toContainText('<img src=x><b>bold</b>');
    await expect(lab.panel.locator('img, b')).toHaveCount(0);
  });

  await test.step('it goes out as SLURMCluster code and comes back from it', async () => {
    await lab.pickFromMenu(form, 'Copy as SLURMCluster');
    const clipboard = () => page.evaluate(() => navigator.clipboard.readText());
    await expect.poll(clipboard).toMatch(/SLURMCluster\([^]*HouseCats/);
    await lab.pickFromMenu(form, 'Paste SLURMCluster');
    const box = form.getByLabel('A SLURMCluster call');
    await box.fill('SLURMCluster(cores=');
    await lab.press(form, 'Fill the Form');
    await expect(form.getByRole('alert')).toBeVisible();
    await expect(box).toHaveValue('SLURMCluster(cores=');
    await box.fill('SLURMCluster(cores=6, memory="128g", job_extra=["--gres=gpu:a100:1"])');
    await lab.press(form, 'Fill the Form');
    await expect(lab.field('Cores per job')).toHaveValue('6');
    await expect(lab.field('GPU')).toHaveValue('a100');
    await expect(lab.field('Memory per job')).toHaveValue('120 GiB');
    const size = form.getByRole('status').getByText('120 GiB', { exact: true }).last();
    await expect(size).toHaveCSS('white-space', 'nowrap');
  });

  await test.step("profiles: the site's fills the form, and the user saves and deletes their own", async () => {
    await lab.field('Profile').selectOption('Medium GPU');
    await expect(lab.field('GPU')).toHaveValue('3g.20gb');
    await expect(lab.field('Memory per job')).toHaveValue('96 GiB');
    await lab.field('Cores per job').fill('3');
    await lab.pickFromMenu(form, 'Save as Profile');
    await lab.dialog.getByRole('textbox').fill('My <b>');
    await lab.press(lab.dialog, 'Save');
    await expect(lab.field('Profile')).toHaveValue('My <b>');
    await expect(lab.field('Cores per job')).toHaveValue('3');
    await lab.pickFromMenu(form, 'Delete Profile');
    await lab.press(lab.dialog, 'Delete');
    await expect(lab.field('Profile').locator('option')).toHaveText(['None', 'Medium GPU']);
    await expect(lab.field('Cores per job')).toHaveValue('3');
  });

  await test.step('a list that the site hides becomes text, with the reason', async () => {
    // The test site hides nothing, so its real answer is amended.
    const site = await server.api<Site>('GET', 'site');
    site.slurm.unknown = { nodes: 'Access denied.' };
    await page.route(/api\/site\?refresh=1/, route => route.fulfill({ json: site }));
    await lab.press(form, 'Refresh Dask Clusters');
    await expect(lab.field('GPU')).toHaveRole('textbox');
    await expect(lab.field('GPU')).toHaveAccessibleDescription('Access denied.');
    await expect(lab.field('GPU')).toHaveValue('3g.20gb');
  });
});

test('a failing job says why, and its log follows live, as text', async ({ lab, page, server }) => {
  const gate = path.join(server.folder, 'gate');
  const bars = String.raw`printf '\rall 0%%\n\rpart 0%%\033[A\n\rpart 9%%\033[A\rall \033[32m50%%\033[0m\n\n'`;
  const fail = `${bars}; echo '${MARKUP}'; until [ -e ${gate} ]; do sleep 0.2; done; echo no such "module"; exit 3`;
  // The scheduler runs the prologue too.
  const prologue = [`if [ -n "$SLURM_JOB_ID" ]; then ${fail}; fi`];
  const scaling = { mode: 'fixed', jobs: 1 };
  const spec = {
    name: 'broken',
    kind: 'slurm',
    scaling,
    prologue,
    env: { A: ' b=c ' },
    stop_after: '2h',
  };
  await server.create(spec);
  const card = await lab.details('broken');

  await card.getByRole('button', { name: /^Log of job/ }).click();
  const log = page.getByRole('log', { name: /^broken: job \d+ log$/ });
  await expect(log).toContainText(MARKUP);
  await expect(log).toContainText(/^all 50%\s+part 9%\s+</);
  await expect(log.locator('.ansi-green-fg')).toHaveText('50%');
  await expect(log).not.toContainText('no such module');
  writeFileSync(gate, '');
  await expect(log).toContainText('no such module');

  const failed = card.getByRole('listitem').filter({ hasText: 'Failed' }).first();
  await expect(failed).toBeVisible();
  await expect(card).toContainText('exit code 3');
  await expect(card).toContainText('You need to act.');
  await expect(card).toContainText(MARKUP);
  await expect(lab.state('broken')).toHaveText('Failed', { timeout: 120_000 });
  for (const once of ['exit code 3', 'no such module', 'You need to act.']) {
    expect((await card.innerText()).split(once), once).toHaveLength(2);
  }
  await expect(page.locator('.jp-Notification-Toast-error')).toContainText(
    'Dask cluster broken failed',
  );
  await expect(lab.panel.or(log).locator('img, b')).toHaveCount(0);

  await test.step('editing one field keeps every other', async () => {
    await lab.press(card, 'Edit…');
    await expect(lab.field('Name')).toBeDisabled();
    await lab.unfold('Size');
    await lab.field('Cores per job').fill('2');
    await lab.press(lab.form, 'Save');
    await expect(card).toBeFocused();
    expect((await server.cluster('broken')).spec).toEqual({ ...spec, cores: 2 });
  });

  await test.step('once it is changed, neither card nor toast says that it failed', async () => {
    await expect(lab.state('broken')).toHaveText('Stopped');
    await expect(card.getByText('You need to act.').filter({ visible: true })).toHaveCount(0);
    await expect(page.locator('.jp-Notification-Toast-error')).toHaveCount(0);
  });

  await test.step('it can be deleted', async () => {
    await lab.pickFromMenu(card, 'Delete');
    await lab.press(lab.dialog, 'Delete');
    await expect(lab.panel).toContainText('No clusters yet');
  });
});

test.describe(() => {
  test.use({
    mockSettings: { ...galata.DEFAULT_SETTINGS, 'dask-offload:plugin': { longWaitSeconds: 0 } },
  });

  test('a wait is explained, its end is told, and Release loses only what cannot be saved', async ({
    lab,
    page,
    server,
  }) => {
    // QoS lion allows one GPU at a time, and this job takes it.
    const lion = ['--partition=BigCats', '--qos=lion', '--gres=gpu:1', '--output=/dev/null'];
    const blocker = slurm('sbatch', '--parsable', ...lion, '--wrap=sleep 300');
    const card = lab.card('lion');
    try {
      await server.create({
        name: 'lion',
        kind: 'slurm',
        gpu_type: 'a100',
        qos: 'lion',
        scaling: { mode: 'fixed', jobs: 1 },
      });
      await expect(card).toContainText(/Waiting for 1 × a100.*QoS lion limits how many GPUs/);
      await lab.details('lion');
      await lab.press(card, 'Insert Code');
      await expect.poll(() => lab.sources()).toEqual([expect.stringContaining('connect("lion")')]);
      await lab.togglePanel();
    } finally {
      slurm('scancel', blocker);
    }
    const toast = page.locator('.jp-Notification-Toast-success');
    await expect(toast).toContainText('Dask cluster lion has a worker after');
    await lab.press(toast, 'Show');

    await lab.run('\nkept = client.scatter([b"a", b"b", b"c"])');
    await lab.press(card, 'Edit…');
    await expect(lab.field('Cores per job')).toBeDisabled();
    await lab.form.getByRole('radio', { name: 'On demand' }).check();
    await lab.unfold('Advanced');
    await lab.field('Release after').fill('1h');
    await lab.field('Stop after').fill('4m');
    await lab.press(lab.form, 'Save');
    await expect(card).toContainText(/[Ss]tops in \d/);

    await lab.press(card, 'Release');
    await expect(card).toContainText(/No job · \d.* stored.*Stored.*3 results/);
    await expect.poll(queuedJobs).toEqual([]);
    await expect(card.getByText('1 earlier job')).toBeVisible();
    await expect(await lab.run('client.gather(kept)')).toContainText("[b'a', b'b', b'c']");

    await lab.run('class Tally: pass\nactor = client.submit(Tally, actor=True).result()');
    await server.api('PATCH', 'clusters/lion', { release_after: '1s' });
    const note = card.getByRole('note').filter({ hasText: 'kept only because' });
    await lab.press(note, 'Release');
    await expect(lab.dialog).toContainText(/will lose what it cannot save.*an actor/);
    await lab.press(lab.dialog, 'Release');
    await expect(note).toHaveCount(0);
    await expect(card).not.toContainText('Failed');
  });
});
