import { expect } from '@playwright/test';
import { ChildProcess, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import * as path from 'node:path';

import { Cluster, SpecInput } from '../../labextension/src/api/types';
import { findProgram, pathWithoutSlurm, slurm } from './programs';

async function freePort(): Promise<number> {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address() as AddressInfo;
  await once(listener.close(), 'close');
  return port;
}

/** A real JupyterLab, with everything that it writes in one temporary folder. */
export class Server {
  readonly folder = fs.mkdtempSync(path.join(tmpdir(), 'offload-ui-'));
  readonly logFile = path.join(this.folder, 'jupyter.log');
  private readonly token = randomUUID();
  readonly headers = { Authorization: `token ${this.token}` };
  url = '';
  private child: ChildProcess | undefined;

  async start(hasSlurm: boolean, args: string[]): Promise<void> {
    const port = await freePort();
    this.url = `http://127.0.0.1:${port}`;
    const inside = (name: string) => path.join(this.folder, name);
    const env: NodeJS.ProcessEnv = {
      ...process.env,
      DASK_CONFIG: inside('dask'),
      IPYTHONDIR: inside('ipython'),
      JUPYTER_CONFIG_DIR: inside('config'),
      JUPYTER_DATA_DIR: inside('data'),
      JUPYTER_TOKEN: this.token,
      TEST_STATE_DIRECTORY: inside('state'),
    };
    if (hasSlurm) {
      slurm('sinfo');
    } else {
      env.PATH = pathWithoutSlurm(inside('bin'));
      delete env.SLURM_CONF;
    }
    fs.mkdirSync(inside('notebooks'));
    const log = fs.openSync(this.logFile, 'w');
    const config = path.join(__dirname, '..', 'jupyter_server_test_config.py');
    const child = spawn(
      findProgram('jupyter-lab'),
      [`--config=${config}`, `--port=${port}`, ...args],
      {
        cwd: inside('notebooks'),
        env,
        stdio: ['ignore', log, log],
      },
    );
    this.child = child;
    const isSettled = () =>
      fetch(`${this.url}/api`).then(
        () => true,
        () => child.exitCode !== null,
      );
    await expect.poll(isSettled, { timeout: 90_000, intervals: [250] }).toBe(true);
    expect(child.exitCode, fs.readFileSync(this.logFile, 'utf8')).toBeNull();
  }

  async stop(): Promise<void> {
    if (this.child?.kill()) {
      await once(this.child, 'exit');
    }
    fs.rmSync(this.folder, { recursive: true, force: true });
  }

  async api<T>(method: string, route: string, body?: object): Promise<T> {
    const response = await fetch(`${this.url}/dask-offload/api/${route}`, {
      method,
      headers: this.headers,
      body: body && JSON.stringify(body),
    });
    const text = await response.text();
    expect(response.ok, `${method} ${route}: ${text}`).toBe(true);
    return (text ? JSON.parse(text) : null) as T;
  }

  create(spec: SpecInput): Promise<Cluster> {
    return this.api('POST', 'clusters', spec);
  }

  cluster(name: string): Promise<Cluster> {
    return this.api('GET', `clusters/${name}`);
  }

  async deleteClusters(): Promise<void> {
    for (const { name } of await this.api<Cluster[]>('GET', 'clusters')) {
      await this.api('DELETE', `clusters/${name}`);
    }
  }

  /** The pids that have the cluster's folder in their command line or their environment. */
  processesOf(name: string): string[] {
    const folder = path.join(this.folder, 'state', 'clusters', name);
    const mentionsFolder = (file: string) => {
      try {
        return fs.readFileSync(file, 'utf8').includes(folder);
      } catch {
        return false; // It has ended, or is another user's.
      }
    };
    return fs
      .readdirSync('/proc')
      .filter(pid => /^\d+$/.test(pid))
      .filter(
        pid => mentionsFolder(`/proc/${pid}/cmdline`) || mentionsFolder(`/proc/${pid}/environ`),
      );
  }
}
