import { expect, test as galata } from '@jupyterlab/galata';

import { Lab } from './lab';
import { queuedJobs } from './programs';
import { Server } from './server';

export { expect };

/** The options of a machine without Slurm. Files that use the same share one server. */
export const LAPTOP = { hasSlurm: false, serverArgs: ['--DaskOffload.max_jobs=plenty'] };

export const NO_JOBS = {
  name: 'small',
  kind: 'local',
  cores: 1,
  scaling: { mode: 'fixed', jobs: 0 },
};

/** Galata on a server of our own, with the panel open. No cluster outlives its test. */
export const test = galata.extend<
  { lab: Lab; tidy: void },
  {
    hasSlurm: boolean;
    serverArgs: string[];
    isOldestLab: boolean;
    hasProxy: boolean;
    hasGridEngine: boolean;
    server: Server;
  }
>({
  hasSlurm: [true, { scope: 'worker', option: true }],
  serverArgs: [[], { scope: 'worker', option: true }],
  isOldestLab: [false, { scope: 'worker', option: true }],
  hasProxy: [false, { scope: 'worker', option: true }],
  hasGridEngine: [false, { scope: 'worker', option: true }],
  server: [
    async ({ hasSlurm, serverArgs, isOldestLab, hasProxy, hasGridEngine }, use) => {
      const server = new Server();
      try {
        await server.start(hasSlurm, serverArgs, { isOldestLab, hasProxy, hasGridEngine });
        await use(server);
      } finally {
        await server.stop();
      }
    },
    { scope: 'worker', timeout: 120_000 },
  ],
  baseURL: ({ server }, use) => use(server.url),
  extraHTTPHeaders: ({ server }, use) => use(server.headers),
  // Galata's own housekeeping knows no path prefix, so `tidy` does it.
  autoGoto: false,
  tmpPath: '',
  kernels: null,
  sessions: null,
  terminals: null,
  tidy: [
    async ({ hasSlurm, server }, use, testInfo) => {
      await use();
      if (testInfo.status !== testInfo.expectedStatus) {
        await testInfo.attach('Jupyter log', { path: server.logFile });
      }
      await server.clear();
      if (hasSlurm) {
        // A cancelled job lingers, and the next test counts jobs and free GPUs.
        await expect.poll(queuedJobs).toEqual([]);
      }
    },
    { auto: true },
  ],
  lab: async ({ page, server }, use) => {
    const lab = new Lab(page);
    await lab.load(`${server.url}/lab`);
    await lab.togglePanel();
    await use(lab);
  },
});
