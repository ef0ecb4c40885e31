/** From a dashboard's address, as Dask prints it, to where the browser can reach it. */

/** The page that an address may end in, which is no part of the dashboard's root. */
const PAGE = /\/(status|individual-[\w-]+)?\/*$/;

/**
 * The dashboard's root, always on Jupyter's own origin, or null for what is no such address.
 *
 * A host and port go through jupyter-server-proxy. An address on Jupyter's origin, which is what
 * `distributed.dashboard.link` gives under a hub, is used as it is.
 */
export function dashboardRoot(address: string, baseUrl: string): string | null {
  const text = address.trim().replace(/^:?(?=\d+(\/|$))/, 'localhost:');
  const base = new URL(baseUrl);
  let url: URL;
  try {
    const isPath = /^\/?proxy\//.test(text) || text.startsWith('/');
    const withScheme = text.includes('://') ? text : `http://${text}`;
    url = isPath ? new URL(text.replace(/^\/(?=proxy\/)/, ''), base) : new URL(withScheme);
  } catch {
    return null;
  }
  const path = `${url.pathname.replace(PAGE, '')}/`;
  if (url.origin === base.origin) {
    return `${base.origin}${path}`;
  }
  // The proxy speaks plain HTTP, and its route has no room for the colons of IPv6.
  if (url.protocol !== 'http:' || text.startsWith('/') || !/^[\w.-]+$/.test(url.hostname)) {
    return null;
  }
  const host = url.hostname === '0.0.0.0' ? 'localhost' : url.hostname;
  return `${new URL('proxy/', base).href}${host}:${url.port || 80}${path}`;
}
