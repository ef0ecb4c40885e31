import { ISessionContext } from '@jupyterlab/apputils';

const QUESTION = '__import__("importlib.util").util.find_spec("dask_offload") is None';

async function ask(session: ISessionContext): Promise<boolean> {
  await session.ready;
  const kernel = session.session?.kernel;
  if (!kernel || (await kernel.info).language_info.name !== 'python') {
    return false;
  }
  // An expression leaves no name, output or history behind.
  const { content } = await kernel.requestExecute({
    code: '',
    silent: true,
    stop_on_error: false,
    user_expressions: { lacks: QUESTION },
  }).done;
  const answer = content.status === 'ok' ? content.user_expressions.lacks : undefined;
  return (answer as { data?: Record<string, string> } | undefined)?.data?.['text/plain'] === 'True';
}

/** True only where a Python kernel says in time that it cannot import `dask_offload`. */
export async function lacksPackage(session: ISessionContext, timeoutMs: number): Promise<boolean> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const timeout = new Promise<boolean>(resolve => {
    timer = setTimeout(() => resolve(false), timeoutMs);
  });
  try {
    return await Promise.race([ask(session).catch(() => false), timeout]);
  } finally {
    clearTimeout(timer);
  }
}
