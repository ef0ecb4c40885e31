import { Request } from '@playwright/test';
import { writeFileSync } from 'node:fs';

import { expect, LAPTOP, NO_JOBS, test } from './support/fixtures';

test.use(LAPTOP);

test('without Slurm, this machine gives a result with nothing configured', async ({
  lab,
  server,
}) => {
  await lab.openForm();
  await expect(lab.form.getByRole('radio', { name: 'This machine' })).toBeChecked();
  await expect(lab.form.getByRole('radio', { name: 'Slurm' })).toBeDisabled();
  await expect(lab.field('Run on')).toHaveAccessibleDescription(/Slurm/);
  // One worker, whatever the size of the machine that runs the tests.
  await lab.field('Cores per job').fill('1');
  await expect(lab.field('GPUs per job')).toHaveAccessibleDescription(
    'This machine has 1 × Tesla T4 (16 GiB)',
  );
  await lab.field('GPUs per job').fill('1');
  // In the field, since the Launcher may take the focus as it opens.
  await lab.field('GPUs per job').press('Enter');

  const card = await lab.details('cluster');
  await lab.press(card, 'Insert Code');
  await expect.poll(() => lab.sources()).toEqual([expect.stringContaining('connect("cluster")')]);
  const output = await lab.run('\nimport os\nprint("pid", client.submit(os.getpid).result())');
  await expect(output).toContainText(/pid \d+/);
  const [, pid] = /pid (\d+)/.exec(await output.innerText()) ?? [];
  expect(server.processesOf('cluster')).toContain(pid);
  await expect(card).toContainText('1 worker');
  await expect(card).toContainText('GPU 0 · 87% 2.0 / 16 GiB');

  await test.step('a kernel that lacks the package gets code that works without it', async () => {
    await lab.run('client.close()\nimport sys\nsys.modules["dask_offload"] = None');
    await lab.press(card, 'Insert Code');
    const { plain_snippet } = await server.cluster('cluster');
    await expect.poll(() => lab.sources()).toContain(plain_snippet.trimEnd());
    const plain = await lab.run('\nprint("sum", client.submit(sum, [20, 22]).result())');
    await expect(plain).toContainText('sum 42');
    await lab.pickFromMenu(card, 'Insert Offloaded Cell');
    await expect(card.getByRole('alert')).toContainText('This needs dask-offload in the kernel.');
  });

  await expect.poll(() => server.cluster('cluster')).toMatchObject({ tasks: 0, results: 0 });
  await lab.press(card, 'Stop');
  await expect(lab.state('cluster')).toHaveText('Stopped');
  await expect.poll(() => server.processesOf('cluster')).toEqual([]);
});

test('Insert Code adds to what is there, wherever the user works', async ({
  lab,
  page,
  server,
}) => {
  const code = (await server.create(NO_JOBS)).snippet.trimEnd();
  const { keyboard } = page;
  const insert = () => lab.pickFromMenu(lab.card('small'), 'Insert Code');

  await test.step('with nothing open, in a new notebook', async () => {
    await insert();
    await lab.expectCells(code);
    await keyboard.press('ControlOrMeta+z');
    await lab.expectCells('');
  });

  await test.step('at the cursor, and one undo removes it', async () => {
    await keyboard.insertText('first\nlast');
    await keyboard.press('ArrowUp');
    await insert();
    await lab.expectCells(`first\n${code}\nlast`);
    await keyboard.press('ControlOrMeta+z');
    await lab.expectCells('first\nlast');
  });

  await test.step('after a selection, which stays', async () => {
    await keyboard.press('ControlOrMeta+a');
    await insert();
    await lab.expectCells(`first\nlast\n${code}`);
    await keyboard.press('ControlOrMeta+z');
  });

  await test.step('below a Markdown cell, from the palette with the panel closed', async () => {
    await lab.togglePanel();
    await lab.execute('notebook:change-cell-to-markdown');
    await lab.notebook.locator('.jp-MarkdownCell .cm-content').click();
    await lab.runFromPalette('Insert Dask Client Code');
    await lab.expectCells('first\nlast', code);
    await expect(lab.notebook.locator('.jp-Cell').nth(1)).toHaveClass(/jp-CodeCell/);
  });

  await test.step('while the kernel is busy', async () => {
    await keyboard.press('ControlOrMeta+a');
    await keyboard.insertText('import time; time.sleep(600)');
    await keyboard.press('Shift+Enter');
    await expect(page.locator('#jp-main-statusbar')).toContainText('Busy');
    await lab.togglePanel();
    await insert();
    await lab.expectCells('first\nlast', 'import time; time.sleep(600)', code);
  });

  await test.step('in a console', async () => {
    await page.evaluate(async () => {
      await window.jupyterapp.commands.execute('console:create', {
        kernelPreference: { name: 'python3' },
      });
    });
    const prompt = page.locator('.jp-CodeConsole-promptCell .cm-content');
    await prompt.fill('x = 1');
    await insert();
    await expect(prompt.locator('.cm-line')).toHaveText(['x = 1', ...code.split('\n')]);
  });
});

test('a card works by keyboard, shows its own errors, and rests while hidden', async ({
  lab,
  page,
  server,
}) => {
  await server.create(NO_JOBS);
  const { keyboard } = page;
  const card = lab.card('small');
  await expect(lab.state('small')).toHaveText('Running');
  await expect(lab.panel).toContainText(/Some settings are broken.*max_jobs/);

  await test.step('a refused scaling keeps the typed text, and changes nothing', async () => {
    await lab.runFromPalette('Scale Dask Cluster');
    const jobs = card.getByRole('textbox', { name: 'Jobs' });
    await expect(jobs).toBeFocused();
    await keyboard.type('-1\n');
    await expect(jobs).toHaveAccessibleDescription(/0/);
    await expect(jobs).toHaveValue('-1');
    expect((await server.cluster('small')).spec).toEqual(NO_JOBS);
    await card.getByRole('radio', { name: 'On demand' }).check();
    await card.getByLabel('Most jobs').fill('3');
    await keyboard.press('Enter');
    await expect(card).toBeFocused();
    await keyboard.press('Tab');
    await keyboard.press('Enter');
    await expect(card).toContainText('0–3 on demand');
  });

  await test.step('the menu opens a copy, whose name must be new', async () => {
    await keyboard.press('Tab');
    await keyboard.press('Enter');
    const duplicate = page.getByRole('menuitem', { name: 'Duplicate' });
    await expect(async () => {
      await keyboard.press('ArrowDown');
      expect(await duplicate.getAttribute('class')).toContain('lm-mod-active');
    }).toPass({ intervals: [0] });
    await keyboard.press('Enter');
    await expect(lab.field('Name')).toHaveValue('small-2');
    await expect(lab.form).toContainText('0–3 on demand');
    await lab.field('Name').fill('small');
    await keyboard.press('Enter');
    await expect(lab.field('Name')).toHaveAccessibleDescription(/You already have a cluster small/);
    await lab.press(lab.form, 'Cancel');
  });

  await test.step('an action that fails says so on its card', async () => {
    await page.route('**/clusters/small/stop*', route => route.abort(), { times: 1 });
    await card.getByRole('heading').click({ button: 'right' });
    await page.getByRole('menuitem', { name: 'Stop' }).click();
    await expect(card.getByRole('alert')).toHaveText('The Jupyter server does not answer.');
    await lab.press(card.getByRole('alert'), 'Dismiss');
    await expect(card.getByRole('alert')).toHaveCount(0);
  });

  await test.step('with read access only, it says that nothing may be changed', async () => {
    writeFileSync(server.readOnlyFile, '');
    await lab.press(card, 'Stop');
    await expect(card.getByRole('alert')).toContainText('see clusters but not change them');
    await expect(lab.state('small')).toHaveText('Running');
  });

  await test.step('nothing is asked while no view of the clusters is in sight', async () => {
    const setPageHidden = (value: boolean) =>
      page.evaluate(value => {
        Object.defineProperty(document, 'hidden', { value, configurable: true });
        document.dispatchEvent(new Event('visibilitychange'));
      }, value);
    const isPoll = (request: Request) => request.url().includes('api/clusters?no_track_activity=1');
    const pollsInAMinute = async () => {
      // Requests arrive in order, so a marker on each side shows what lies between.
      const mark = async () => {
        await page.evaluate(
          async () =>
            void (await fetch(window.jupyterapp.serviceManager.serverSettings.baseUrl + 'api')),
        );
        return polls;
      };
      const before = await mark();
      await page.clock.fastForward(60_000);
      return (await mark()) - before;
    };
    let polls = 0;
    page.on('request', request => (polls += Number(isPoll(request))));

    // The clock holds only the timers that are set after it.
    await page.clock.install();
    await expect.poll(() => polls).toBeGreaterThan(1);
    await lab.togglePanel();
    // The status bar still counts the jobs.
    await expect.poll(pollsInAMinute).toBeGreaterThan(0);
    await setPageHidden(true);
    expect(await pollsInAMinute()).toBe(0);
    await Promise.all([page.waitForRequest(isPoll), setPageHidden(false)]);
  });
});

test('without jupyter-server-proxy, watching an address says what to install', async ({
  lab,
  server,
}) => {
  await lab.runFromPalette('Watch Dask Dashboard by Address');
  await lab.dialog.getByRole('textbox').fill(new URL(server.url).port);
  await lab.press(lab.dialog, 'Watch');
  await expect(lab.dialog).toContainText('pip install jupyter-server-proxy');
  await lab.press(lab.dialog, 'Cancel');
});
