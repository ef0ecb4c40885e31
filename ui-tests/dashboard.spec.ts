import { expect, NO_JOBS, test } from './support/fixtures';

test.use({ hasProxy: true });

test('panes draw tasks, follow the selection, and outlive a restart and a reload', async ({
  lab,
  page,
  server,
}) => {
  await server.create({
    name: 'gpu',
    kind: 'slurm',
    gpu_type: 't4',
    scaling: { mode: 'fixed', jobs: 1 },
  });
  const card = await lab.details('gpu');
  const panes = page.locator('.dask-offload-pane');
  const tabs = page.locator('.lm-TabBar-tab[data-id^="dask-offload-plot-"]');
  const stream = 'Task Stream · gpu';
  await lab.press(card, 'Insert Code');
  await expect.poll(() => lab.sources()).toEqual([expect.stringContaining('connect("gpu")')]);
  await expect(lab.state('gpu')).toHaveText('Running');

  await test.step('a plot is found by search, and draws a task that runs later', async () => {
    await lab.press(card, 'Plots…');
    await expect(lab.dialog.getByRole('option', { name: 'Cluster Map' })).toBeAttached();
    await lab.dialog.getByRole('searchbox').fill('stream');
    await expect(lab.dialog.getByRole('option')).toHaveText(['Task Stream']);
    await page.keyboard.press('Enter');
    expect(await lab.tasksIn(stream)).toBe('');
    await lab.notebook.locator('.cm-content').click();
    await page.keyboard.press('ControlOrMeta+End');
    const output = await lab.run('\nclient.submit(pow, 2, 5).result()\nclient');
    await expect.poll(() => lab.tasksIn(stream)).toContain('pow');
    await expect(page.getByRole('button', { name: 'Dask jobs: 1 job · 1 GPU' })).toBeVisible();

    const opening = page.context().waitForEvent('page');
    await output
      .getByRole('link', { name: /dashboard\/gpu\/status/ })
      .first()
      .click();
    const tab = await opening;
    await expect(tab).toHaveTitle('Dask: Status');
    await tab.close();
  });

  await test.step('one click opens the layout, and the user saves their own', async () => {
    await page.setViewportSize({ width: 1500, height: 950 });
    await lab.press(card, 'Dashboard');
    await expect(tabs).toHaveText([
      stream,
      'Progress · gpu',
      'Workers Memory · gpu',
      'Workers · gpu',
    ]);
    const table = lab.plot('Workers · gpu').contentFrame().locator('.bk-data-table').first();
    await expect(table).toContainText('tls://');
    const cutOff = await table.locator('.slick-header-column, .slick-cell').evaluateAll(cells =>
      cells
        .filter(cell => {
          const text = new Range();
          text.selectNodeContents(cell.querySelector('.slick-column-name') ?? cell);
          const edge = Math.min(cell.getBoundingClientRect().right, window.innerWidth);
          return text.getBoundingClientRect().right > edge;
        })
        .map(cell => cell.textContent),
    );
    expect(cutOff).toEqual([]);
    // Below this, the labels of its axis run into each other.
    expect((await lab.plot('Workers Memory · gpu').boundingBox())?.width).toBeGreaterThan(500);
    // And below this, those of its bars.
    expect((await lab.plot('Progress · gpu').boundingBox())?.height).toBeGreaterThan(230);
    await expect(lab.plot('Progress · gpu').contentFrame().locator('canvas').first()).toBeVisible();
    const close = (plot: string) =>
      tabs
        .filter({ hasText: `${plot} ·` })
        .locator('.lm-TabBar-tabCloseIcon')
        .click();
    const places = () =>
      page.evaluate(() =>
        Object.fromEntries(
          [...window.jupyterapp.shell.widgets('main')]
            .filter(({ isVisible }) => isVisible)
            .map(({ node, title }) => {
              const { x, y, width, height } = node.getBoundingClientRect();
              return [title.label, [x, y, width, height]];
            }),
        ),
      );
    await lab.execute('dask-offload:open-plot', { plot: 'cpu' });
    await expect(lab.plot('CPU · gpu')).toBeVisible();
    const saved = await places();
    await lab.runFromPalette('Save Dask Plots as My Layout');
    await expect(page.getByText('Dashboard now opens these plots.')).toBeVisible();
    const others = ['Workers Memory', 'Workers', 'CPU', 'Progress'];
    for (const plot of [...others, 'Task Stream']) {
      await close(plot);
    }
    await lab.press(card, 'Dashboard');
    // To within 5 px.
    const near = Object.entries(saved).map(
      ([name, box]) => [name, box.map(n => expect.closeTo(n, -1))] as const,
    );
    await expect.poll(places).toEqual(Object.fromEntries(near));
    await tabs.filter({ hasText: stream }).click();
    for (const plot of others) {
      await close(plot);
    }
  });

  await test.step('a pane says that its cluster is stopped, and draws the next start', async () => {
    await server.api('POST', 'clusters/gpu/stop');
    await expect(panes.getByRole('status')).toHaveText('gpu is stopped.');
    await lab.press(panes, 'Start');
    expect(await lab.tasksIn(stream)).toBe('');
    await page.getByRole('tab', { name: /^Untitled/ }).click();
    await lab.run('client = connect("gpu")\nclient.submit(abs, -1).result()');
    await expect.poll(() => lab.tasksIn(stream)).toContain('abs');
  });

  await test.step('a cluster made in plain Dask is watched by the proxy, or else directly', async () => {
    await lab.run(`from distributed import Client
here = dict(protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0")
plain = Client(processes=False, n_workers=1, **here)`);
    await lab.runFromPalette('Watch Dask Dashboard by Address');
    const box = lab.dialog.getByRole('textbox');
    await expect(box).toHaveValue(/^http:\/\/127\.0\.0\.1:\d+\/status$/);
    const { port } = new URL(await box.inputValue());
    await box.fill(`localhost:${port}`);
    await lab.press(lab.dialog, 'Watch');
    await expect(lab.dialog).toContainText(/may not reach localhost.*host_allowlist/);
    await box.fill(`127.0.0.1:${port}`);
    await lab.press(lab.dialog, 'Watch');
    const title = `Task Stream · 127.0.0.1:${port}`;
    expect(await lab.tasksIn(title)).toBe('');
    await lab.run('plain.submit(divmod, 7, 2).result()');
    await expect.poll(() => lab.tasksIn(title)).toContain('divmod');

    // Chromium takes any name under localhost for loopback. To the page it is another site.
    await lab.execute('dask-offload:watch-address', { address: `http://far.localhost:${port}` });
    const far = `Task Stream · far.localhost:${port}`;
    await expect(lab.plot(far)).toHaveAttribute('src', /^http:\/\/far\.localhost/);
    await lab.tasksIn(far);
    await lab.run('plain.submit(max, 7, 2).result()');
    await expect.poll(() => lab.tasksIn(far)).toContain('max');
    await lab.run('plain.close()');
    await expect(panes.getByRole('status')).toContainText('gets no answer from far.localhost');
  });

  await test.step('a click on a card selects it, and a reload keeps pane and selection', async () => {
    await server.create(NO_JOBS);
    const saved = page.waitForResponse(
      response =>
        response.request().postData()?.includes('{"name":"small"}') === true &&
        response.url().includes('workspaces'),
    );
    await lab.card('small').getByRole('heading').click();
    await expect(tabs).toHaveText(['Task Stream · small']);
    await saved;
    await lab.load(`${server.url}/lab`);
    expect(await lab.tasksIn('Task Stream · small')).toBe('');
    await expect(lab.card('small')).toHaveAttribute('aria-current', 'true');
  });
});
