/** Checks of how the panel looks, which leave a picture of each state in the test's results. */

import AxeBuilder from '@axe-core/playwright';
import { expect, Page, test } from '@playwright/test';

import { Lab } from './lab';

export const THEMES = ['JupyterLab Light', 'JupyterLab Dark', 'JupyterLab Dark High Contrast'];
const OURS =
  '.dask-offload-panel, .dask-offload-status, .dask-offload-pane, .dask-offload-picker, .dask-offload-question';

/** axe finds no fault, and nothing sticks out at the side. */
export async function expectNoFindings(page: Page, name: string): Promise<void> {
  await page.screenshot({ path: test.info().outputPath(`${name}.png`) });
  // Legacy mode spares a second page, and Dask's own pages in the frames are not ours to judge.
  const axe = new AxeBuilder({ page }).setLegacyMode().include(OURS);
  const { violations } = await axe
    .options({ iframes: false, resultTypes: ['violations'] })
    .analyze();
  const findings = violations.flatMap(({ id, nodes }) =>
    nodes.map(node => `${id}: ${node.html} ${node.failureSummary}`),
  );
  expect.soft([...new Set(findings)], name).toEqual([]);
  const overflow = await page
    .locator('.dask-offload-body')
    .evaluate(body => body.scrollWidth - body.clientWidth);
  expect.soft(overflow, name).toBe(0);
}

export async function inEachTheme(
  page: Page,
  themes: string[],
  look: (theme: string) => Promise<void>,
): Promise<void> {
  for (const theme of themes) {
    await new Lab(page).execute('apputils:change-theme', { theme });
    await expect(page.locator('body')).toHaveAttribute('data-jp-theme-name', theme);
    await expect(page.locator('#jupyterlab-splash')).toHaveCount(0);
    await look(theme);
  }
}
