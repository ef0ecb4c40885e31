/** What the panel costs the browser as clusters, jobs and runs grow. See docs/development/benchmarks.md. */

import { Page } from '@playwright/test';

import { crowd } from './support/crowd';
import { expect, LAPTOP, NO_JOBS, test } from './support/fixtures';

const ROUNDS = 7;
const REPEATS = 10;
const WORST_RATIO = 12;

test.use({ ...LAPTOP, mockSettings: { 'dask-offload:plugin': { refreshSeconds: 600 } } });

type Case = { label: string; prepare: () => Promise<void>; step: (n: number) => Promise<void> };

/** The cases take turns. Each costs the CPU time of the page's thread, which others' load leaves alone. */
async function compare(page: Page, small: Case, large: Case): Promise<number> {
  const session = await page.context().newCDPSession(page.mainFrame().page());
  await session.send('Performance.enable', { timeDomain: 'threadTicks' });
  const spent = async () => {
    const { metrics } = await session.send('Performance.getMetrics');
    return 1000 * (metrics.find(({ name }) => name === 'TaskDuration')?.value ?? NaN);
  };
  const costs = new Map<Case, number[]>([
    [small, []],
    [large, []],
  ]);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [{ prepare, step }, times] of costs) {
      await prepare();
      const before = await spent();
      for (let n = 0; n < REPEATS; n++) {
        await step(n);
      }
      times.push(((await spent()) - before) / REPEATS);
    }
  }
  const [low = NaN, high = NaN] = [...costs].map(([{ label }, times]) => {
    const [least, median, most] = [0, ROUNDS >> 1, ROUNDS - 1].map(
      i => times.sort((a, b) => a - b)[i],
    );
    console.log(`${label}: ${median?.toFixed(1)} ms (${least?.toFixed(1)} to ${most?.toFixed(1)})`);
    return median;
  });
  console.log(`Ratio: ${(high / low).toFixed(1)}`);
  return high / low;
}

test('an update of the cards', async ({ lab, page, server }) => {
  const real = await server.create(NO_JOBS);
  await expect(lab.panel).toBeVisible();
  const answers = [5, 50].map(size =>
    [0, 1].map(tick => JSON.stringify(crowd(real, size, () => 40, tick))),
  );
  // Answered inside the page, so that the test's own plumbing is not timed.
  const update = await page.evaluateHandle(answers => {
    const { commands, serviceManager } = window.jupyterapp;
    const { fetch } = serviceManager.serverSettings;
    let answer = '[]';
    Object.assign(serviceManager.serverSettings, {
      fetch: (request: Request) =>
        request.url.includes('api/clusters?')
          ? Promise.resolve(new Response(answer))
          : request.url.includes('api/site?')
            ? new Promise(() => undefined) // Its answer would draw the cards a second time.
            : fetch(request),
    });
    const panel = document.querySelector('.dask-offload-panel') as Node;
    return async (size: number, tick: number) => {
      answer = answers[size]?.[tick] ?? '';
      const drawn = new Promise(resolve => {
        const observer = new MutationObserver(() => resolve(observer.disconnect()));
        observer.observe(panel, { subtree: true, childList: true, characterData: true });
      });
      void commands.execute('dask-offload:refresh');
      await drawn;
      await new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)));
    };
  }, answers);
  const show = (size: number, tick: number) =>
    update.evaluate((run, [size, tick]) => run(size, tick), [size, tick] as const);
  const of = (size: number, label: string): Case => ({
    label,
    prepare: async () => {
      await show(size, 1);
      await expect(lab.panel.getByRole('region')).toHaveCount(size ? 50 : 5);
    },
    step: n => show(size, n % 2),
  });
  const ratio = await compare(
    page,
    of(0, '5 clusters, 200 jobs'),
    of(1, '50 clusters, 2,000 jobs'),
  );
  expect(ratio).toBeLessThan(WORST_RATIO);
});

test('turning a page of runs', async ({ lab, page, server }) => {
  const of = async (count: number): Promise<Case> => {
    const name = `runs-${count}`;
    await server.create({ ...NO_JOBS, name });
    await server.api('POST', `clusters/${name}/stop`);
    const runs = Array.from({ length: count }, (_, n) => ({ command: ['echo', `${n}`] }));
    await server.api('POST', `clusters/${name}/runs`, runs);
    await lab.execute('dask-offload:refresh');
    const card = await lab.details(name);
    await card.getByText(/^Runs:/).click();
    await expect(card.getByRole('listitem')).toHaveCount(10);
    const list = await card.locator('.dask-offload-runs').evaluateHandle(list => list);
    const turn = (list: Element, label: string) =>
      new Promise<void>(resolve => {
        const observer = new MutationObserver(() => {
          observer.disconnect();
          requestAnimationFrame(() => setTimeout(resolve));
        });
        observer.observe(list.querySelector('ul') as Node, { childList: true });
        list.querySelector<HTMLElement>(`[aria-label="${label}"]`)?.click();
      });
    return {
      label: `${count} runs`,
      prepare: () => card.scrollIntoViewIfNeeded(),
      step: n => list.evaluate(turn, n % 2 ? 'Newest runs' : 'Oldest runs'),
    };
  };
  expect(await compare(page, await of(100), await of(10_000))).toBeLessThan(2);
});
