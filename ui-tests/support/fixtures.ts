import { test as galata } from '@jupyterlab/galata';

import { Lab } from './lab';
import { Server } from './server';

export { expect } from '@jupyterlab/galata';

/** Galata on a server of our own, with the panel open. No cluster outlives its test. */
export const test = galata.extend<
  { lab: Lab },
  { hasSlurm: boolean; serverArgs: string[]; server: Server }
>({
  hasSlurm: [true, { scope: 'worker', option: true }],
  serverArgs: [[], { scope: 'worker', option: true }],
  server: [
    async ({ hasSlurm, serverArgs }, use) => {
      const server = new Server();
      try {
        await server.start(hasSlurm, serverArgs);
        await use(server);
      } finally {
        await server.stop();
      }
    },
    { scope: 'worker', timeout: 120_000 },
  ],
  baseURL: ({ server }, use) => use(server.url),
  extraHTTPHeaders: ({ server }, use) => use(server.headers),
  lab: async ({ page, server }, use, testInfo) => {
    const lab = new Lab(page);
    await lab.togglePanel();
    await use(lab);
    if (testInfo.status !== testInfo.expectedStatus) {
      await testInfo.attach('Jupyter log', { path: server.logFile });
    }
    await server.deleteClusters();
  },
});
