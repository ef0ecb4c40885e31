import { defineConfig } from '@playwright/test';

import { findProgram } from './support/programs';

export default defineConfig({
  outputDir: 'test-results',
  reporter: 'list',
  // The tests share one Slurm site, and assert that its queue is empty.
  workers: 1,
  timeout: 360_000,
  expect: { timeout: 60_000 },
  projects: [
    { name: 'tests', testMatch: '*.spec.ts' },
    { name: 'screenshots', testMatch: 'screenshots.ts' },
    { name: 'benchmark', testMatch: 'benchmark.ts' },
  ],
  use: {
    actionTimeout: 60_000,
    viewport: { width: 1200, height: 900 },
    permissions: ['clipboard-read', 'clipboard-write'],
    screenshot: 'only-on-failure',
    video: 'off',
    launchOptions: {
      executablePath: findProgram('chromium', 'chromium-browser'),
      args: [
        '--disable-background-networking',
        '--disable-component-update',
        '--disable-gpu',
        '--disable-quic',
        '--disable-sync',
        '--no-first-run',
      ],
    },
  },
});
