/** Questions to a Python kernel that leave no name, output or history behind. */

import { ISessionContext } from '@jupyterlab/apputils';
import { Kernel } from '@jupyterlab/services';
import { TranslationBundle } from '@jupyterlab/translation';

const LACKS_PACKAGE = '__import__("importlib.util").util.find_spec("dask_offload") is None';
const LOAD_MAGICS = 'get_ipython().extension_manager.load_extension("dask_offload")';
const DASHBOARD_LINK = '__import__("sys").modules["distributed"].default_client().dashboard_link';

/** The `repr` of an expression, or what it raised. */
export async function request(
  kernel: Kernel.IKernelConnection,
  question: string,
): Promise<{ value?: string; error?: string }> {
  const { content } = await kernel.requestExecute({
    code: '',
    silent: true,
    stop_on_error: false,
    user_expressions: { question },
  }).done;
  const answer = (content.status === 'ok' ? content.user_expressions.question : undefined) as
    { data?: Record<string, string>; evalue?: string } | undefined;
  return { value: answer?.data?.['text/plain'], error: answer?.evalue };
}

async function ask(session: ISessionContext, question: string): Promise<string | undefined> {
  await session.ready;
  const kernel = session.session?.kernel;
  if (!kernel || (await kernel.info).language_info.name !== 'python') {
    return undefined;
  }
  return (await request(kernel, question)).value;
}

const BUSY_KERNEL_MS = 500;
/** Long enough for a kernel to start, before which no code could run anyway. */
const FREE_KERNEL_MS = 10_000;

/** The `repr` of an expression, where the kernel gives it in time. */
async function evaluate(session: ISessionContext, question: string): Promise<string | undefined> {
  const isBusy = session.session?.kernel?.status === 'busy';
  let timer: ReturnType<typeof setTimeout> | undefined;
  const timeout = new Promise<undefined>(resolve => {
    timer = setTimeout(() => resolve(undefined), isBusy ? BUSY_KERNEL_MS : FREE_KERNEL_MS);
  });
  try {
    return await Promise.race([ask(session, question).catch(() => undefined), timeout]);
  } finally {
    clearTimeout(timer);
  }
}

/** True only where the kernel says that it cannot import `dask_offload`. */
export async function lacksPackage(session: ISessionContext): Promise<boolean> {
  return (await evaluate(session, LACKS_PACKAGE)) === 'True';
}

/** Ahead of any cell that is run after this call. It does nothing where they are loaded. */
export function loadMagics({ session }: ISessionContext): void {
  if (session?.kernel) {
    request(session.kernel, LOAD_MAGICS).catch(() => undefined);
  }
}

export function describeLack(session: ISessionContext, trans: TranslationBundle): string {
  return trans.__(
    'This needs dask-offload in the kernel. Install that package in the environment of %1.',
    session.kernelDisplayName,
  );
}

/** That of the kernel's Dask client, if it has one. */
export async function dashboardLink(session: ISessionContext): Promise<string | null> {
  return (await evaluate(session, DASHBOARD_LINK))?.match(/^'(.+)'$/)?.[1] ?? null;
}
