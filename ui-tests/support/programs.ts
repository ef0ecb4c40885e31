import { execFileSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import * as path from 'node:path';

const FOLDERS = (process.env.PATH ?? '').split(path.delimiter).filter(existsSync);

const SLURM_COMMAND = /^s(acct|acctmgr|alloc|batch|cancel|control|info|queue|run)$/;

/** The first of these programs that is on PATH. */
export function findProgram(...names: string[]): string {
  const found = names
    .flatMap(name => FOLDERS.map(folder => path.join(folder, name)))
    .find(existsSync);
  if (!found) {
    throw new Error(`The UI tests need ${names.join(' or ')} on PATH. Run them with make test-ui.`);
  }
  return found;
}

/** A PATH as on a laptop: what is on ours, less Slurm. `links` is a folder to create. */
export function pathWithoutSlurm(links: string): string {
  const hasSlurm = (folder: string) => readdirSync(folder).some(name => SLURM_COMMAND.test(name));
  mkdirSync(links);
  const linked = new Set<string>();
  for (const folder of FOLDERS.filter(hasSlurm)) {
    for (const name of readdirSync(folder)) {
      if (!SLURM_COMMAND.test(name) && !linked.has(name)) {
        symlinkSync(path.join(folder, name), path.join(links, name));
        linked.add(name);
      }
    }
  }
  return FOLDERS.map(folder => (hasSlurm(folder) ? links : folder)).join(path.delimiter);
}

/** No test machine has a GPU, so a script answers for one that is 87% busy. */
export function addGpuDriver(folder: string): void {
  const row = '0, GPU-0a1b2c3d, 87, 2048, 16384, Tesla T4';
  const script = `#!/bin/sh\necho '${row}'\n`;
  writeFileSync(path.join(folder, 'nvidia-smi'), script, { mode: 0o755 });
}

function installInto(folder: string, ...packages: string[]): void {
  const install = ['pip', 'install', '-q', '--python', findProgram('python'), '--target', folder];
  execFileSync(findProgram('uv'), [...install, ...packages]);
}

/** Put jupyter-server-proxy in a folder, and give the variables that enable it. */
export function installProxy(folder: string): NodeJS.ProcessEnv {
  installInto(folder, '--no-deps', 'jupyter-server-proxy~=4.6');
  // All that it needs and Jupyter does not.
  installInto(folder, 'aiohttp', 'simpervisor');
  return { PYTHONPATH: folder, TEST_HAS_PROXY: '1' };
}

/** Put the lowest JupyterLab that we declare in a folder, and give the variables that select it. */
export function installOldestLab(folder: string): NodeJS.ProcessEnv {
  const project = readFileSync(path.join(__dirname, '..', '..', 'pyproject.toml'), 'utf8');
  const version = /"jupyterlab>=([\d.]+)/.exec(project)?.[1];
  installInto(folder, '--no-deps', `jupyterlab==${version}`);
  // All that it needs and today's JupyterLab does not.
  installInto(folder, 'httpx');
  return { PYTHONPATH: folder, JUPYTERLAB_DIR: path.join(folder, 'share', 'jupyter', 'lab') };
}

/** The output of a command on the test Slurm. */
export function slurm(command: string, ...args: string[]): string {
  // Without it, the command would reach this machine's real site.
  if (!process.env.SLURM_CONF) {
    throw new Error('There is no test Slurm. Run the UI tests with make test-ui.');
  }
  return execFileSync(command, args, { encoding: 'utf8' }).trim();
}

export function queuedJobs(): string[] {
  return slurm('squeue', '--noheader', '--format=%i').split('\n').filter(Boolean);
}
