import { expect, test } from 'vitest';

import { problemsOf } from '../src/api/client';
import { apiOn } from './samples';

const failure = (answer: () => Response) =>
  apiOn(answer)
    .clusters()
    .then(() => [], problemsOf);

test('a name stays one part of the path, under the base URL', async () => {
  const paths: string[] = [];
  const api = apiOn(({ method, url }) => {
    paths.push(`${method} ${new URL(url).pathname}`);
    return new Response(null, { status: 204 });
  });
  await api.deleteProfile('50% GPU?#/x');
  expect(paths).toEqual(['DELETE /user/me/dask-offload/api/profiles/50%25%20GPU%3F%23%2Fx']);
});

test('polls do not count as activity, and only a request for it reaches Slurm', async () => {
  const queries: object[] = [];
  const api = apiOn(({ url }) => {
    const named = [...new URL(url).searchParams].filter(([, value]) => value);
    queries.push(Object.fromEntries(named));
    return Response.json({});
  });
  await api.clusters();
  await api.log('gpu', { job: '7' }, 0);
  await api.check({}, false);
  await api.check({}, true, true);
  await api.site(false);
  await api.site(true);
  expect(queries).toEqual([
    { no_track_activity: '1' },
    { no_track_activity: '1', offset: '0' },
    { ask_slurm: '0' },
    { warm: '1' },
    {},
    { refresh: '1' },
  ]);
});

test("a refusal keeps the server's problems, or else its message", async () => {
  const problems = [{ field: 'memory', message: 'It needs a unit.' }];
  const refuse = (body: object) => () => Response.json(body, { status: 404 });
  expect(await failure(refuse({ message: 'No.', problems }))).toEqual(problems);
  expect(await failure(refuse({ message: 'No such cluster.', problems: [] }))).toEqual([
    { field: null, message: 'No such cluster.' },
  ]);
});

test('a refusal to write is known by its code, whatever its words', async () => {
  const body = { message: 'No.', problems: [], code: 'write_forbidden' };
  const [problem] = await failure(() => Response.json(body, { status: 403 }));
  expect(problem?.message).toContain('lets you see clusters but not change them');
});

test.each([
  [404, 'has not loaded dask-offload'],
  [502, 'unexpected answer (502)'],
  [200, 'unexpected answer (200)'],
])('a page of HTML with status %i is explained', async (status, words) => {
  const [problem] = await failure(() => new Response('<html></html>', { status }));
  expect(problem?.message).toContain(words);
});

test('a server that is out of reach is named as the cause', async () => {
  const api = apiOn(() => Promise.reject(new TypeError('Failed to fetch')));
  await expect(api.clusters()).rejects.toThrow('The Jupyter server does not answer.');
});
