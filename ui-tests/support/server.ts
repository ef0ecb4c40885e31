import { expect } from '@playwright/test';
import { ChildProcess, execFile, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import * as path from 'node:path';
import { promisify } from 'node:util';

import { Cluster, SpecInput } from '../../labextension/src/api/types';
import { addGpuDriver, findProgram, installOldestLab, installProxy } from './programs';
import { pathWithoutSlurm, slurm } from './programs';

async function freePort(): Promise<number> {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address() as AddressInfo;
  await once(listener.close(), 'close');
  return port;
}

/** As behind a hub or a portal. */
const PREFIX = '/node/login1/8888';

/** A real JupyterLab under a path prefix, with everything that it writes in one temporary folder. */
export class Server {
  readonly folder = fs.mkdtempSync(path.join(tmpdir(), 'offload-ui-'));
  readonly logFile = path.join(this.folder, 'jupyter.log');
  readonly root = path.join(this.folder, 'notebooks');
  /** While it exists, the authorizer refuses every change to a cluster. */
  readonly readOnlyFile = path.join(this.folder, 'read-only');
  private readonly token = randomUUID();
  readonly headers = { Authorization: `token ${this.token}` };
  url = '';
  private child: ChildProcess | undefined;
  private env: NodeJS.ProcessEnv = {};

  async start(
    hasSlurm: boolean,
    args: string[],
    { isOldestLab = false, hasProxy = false, hasGridEngine = false } = {},
  ): Promise<void> {
    const port = await freePort();
    this.url = `http://127.0.0.1:${port}${PREFIX}`;
    const inside = (name: string) => path.join(this.folder, name);
    const env: NodeJS.ProcessEnv = {
      ...process.env,
      DASK_CONFIG: inside('dask'),
      IPYTHONDIR: inside('ipython'),
      JUPYTER_CONFIG_DIR: inside('config'),
      JUPYTER_DATA_DIR: inside('data'),
      JUPYTER_TOKEN: this.token,
      TEST_READ_ONLY_FILE: this.readOnlyFile,
      TEST_STATE_DIRECTORY: inside('state'),
    };
    if (hasSlurm) {
      slurm('sinfo');
    } else {
      env.PATH = pathWithoutSlurm(inside('bin'));
      addGpuDriver(inside('bin'));
      delete env.SLURM_CONF;
    }
    if (isOldestLab) {
      Object.assign(env, installOldestLab(inside('oldest')));
    }
    if (hasProxy) {
      Object.assign(env, installProxy(inside('proxy')));
    }
    this.env = env;
    fs.mkdirSync(this.root);
    const log = fs.openSync(this.logFile, 'w');
    const config = path.join(__dirname, '..', 'jupyter_server_test_config.py');
    const lab = [findProgram('jupyter-lab'), `--config=${config}`, `--port=${port}`];
    const inGridEngine = [
      findProgram('python'),
      path.join(__dirname, '../../tests/support/sites/run.py'),
    ];
    const [program = '', ...words] = [...(hasGridEngine ? inGridEngine : []), ...lab];
    const child = spawn(program, [...words, `--ServerApp.base_url=${PREFIX}/`, ...args], {
      cwd: this.root,
      env,
      stdio: ['ignore', log, log],
    });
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

  api<T>(method: string, route: string, body?: object): Promise<T> {
    return this.request(method, `dask-offload/api/${route}`, body);
  }

  private async request<T>(method: string, route: string, body?: object): Promise<T> {
    const response = await fetch(`${this.url}/${route}`, {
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

  write(name: string, text: string): void {
    fs.writeFileSync(path.join(this.root, name), text);
  }

  /** A notebook of code cells. A text that begins with `# ` is a Markdown cell. */
  writeNotebook(name: string, ...sources: string[]): void {
    const cells = sources.map((source, index) => ({
      id: `cell-${index}`,
      source,
      metadata: {},
      ...(source.startsWith('# ')
        ? { cell_type: 'markdown' }
        : { cell_type: 'code', outputs: [], execution_count: null }),
    }));
    const metadata = { kernelspec: { name: 'python3', display_name: 'Python 3' } };
    this.write(name, JSON.stringify({ cells, metadata, nbformat: 4, nbformat_minor: 5 }));
  }

  /** Run a saved notebook from top to bottom with nbclient, as from one of Jupyter's terminals. */
  async runNotebook(name: string): Promise<void> {
    const options = { cwd: this.root, env: this.env };
    await promisify(execFile)(findProgram('jupyter-execute'), [name], options);
  }

  /** End every kernel and cluster, and remove the user's profiles and files. */
  async clear(): Promise<void> {
    fs.rmSync(this.readOnlyFile, { force: true });
    for (const { id } of await this.request<{ id: string }[]>('GET', 'api/sessions')) {
      await this.request('DELETE', `api/sessions/${id}`);
    }
    for (const { name } of await this.api<Cluster[]>('GET', 'clusters')) {
      await this.api('DELETE', `clusters/${name}`);
    }
    fs.rmSync(path.join(this.folder, 'state', 'profiles.json'), { force: true });
    for (const name of fs.readdirSync(this.root)) {
      fs.rmSync(path.join(this.root, name), { recursive: true, force: true });
    }
  }

  /** The pids that name the cluster’s folder or write its logs, and their descendants. */
  processesOf(name: string): string[] {
    const folder = path.join(this.folder, 'state', 'clusters', name);
    const target = (link: string) => {
      try {
        return fs.readlinkSync(link);
      } catch {
        return ''; // It was closed just now.
      }
    };
    // A launcher that was a standby is known only by its log, and its workers only by it.
    const belongs = (pid: string): boolean => {
      try {
        const read = (file: string) => fs.readFileSync(`/proc/${pid}/${file}`, 'utf8');
        const open = fs.readdirSync(`/proc/${pid}/fd`).map(fd => target(`/proc/${pid}/fd/${fd}`));
        return (
          (read('cmdline') + read('environ')).includes(folder) ||
          open.some(file => file.startsWith(path.join(folder, 'logs'))) ||
          belongs(/^PPid:\s*(\d+)/m.exec(read('status'))?.[1] ?? '0')
        );
      } catch {
        return false; // It has ended, or is another user's.
      }
    };
    return fs
      .readdirSync('/proc')
      .filter(pid => /^\d+$/.test(pid))
      .filter(belongs);
  }
}
