/** From a dashboard's address, as Dask prints it, to where the browser can reach it. */

/** The page that an address may end in, which is no part of the dashboard's root. */
const PAGE = /\/(status|individual-[\w-]+)?\/*$/;

/** These mean Jupyter's machine, where the browser would take them for its own. */
const THIS_MACHINE = /^(localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/;

/** One way to a dashboard. */
export interface Route {
  /** Always http or https, and ends in a slash. */
  root: string;
  /** Goes with every request, since a hosted dashboard may want its token there. */
  query: string;
  /** The browser goes there itself, and Jupyter's server has no part in it. */
  isDirect: boolean;
}

export function urlOf({ root, query }: Route, path: string): string {
  return root + path + query;
}

/**
 * The ways to a dashboard, in the order to try them. What is no such address has none.
 *
 * An address on Jupyter's origin, which is what `distributed.dashboard.link` gives under a hub, is
 * used as it is. Plain HTTP goes through jupyter-server-proxy first, since a browser can seldom
 * reach a compute node.
 */
export function routesTo(address: string, baseUrl: string): Route[] {
  const text = address.trim().replace(/^:?(?=\d+(\/|$))/, 'localhost:');
  const base = new URL(baseUrl);
  const isPath = /^\/?proxy\//.test(text) || text.startsWith('/');
  let url: URL;
  try {
    const withScheme = text.includes('://') ? text : `http://${text}`;
    url = isPath ? new URL(text.replace(/^\/(?=proxy\/)/, ''), base) : new URL(withScheme);
  } catch {
    return [];
  }
  const { origin, protocol, hostname, port, search: query } = url;
  if (!/^https?:$/.test(protocol) || (isPath && origin !== base.origin)) {
    return [];
  }
  const path = `${url.pathname.replace(PAGE, '')}/`;
  const asItIs = { root: origin + path, query, isDirect: origin !== base.origin };
  if (!asItIs.isDirect || protocol === 'https:') {
    return [asItIs];
  }
  const routes: Route[] = [];
  // The proxy's route has no room for the colons of IPv6.
  if (/^[\w.-]+$/.test(hostname)) {
    const host = hostname === '0.0.0.0' ? 'localhost' : hostname;
    const root = `${new URL('proxy/', base).href}${host}:${port || 80}${path}`;
    routes.push({ root, query, isDirect: false });
  }
  // A browser shows no plain HTTP inside an https page.
  if (base.protocol === 'http:' && !THIS_MACHINE.test(hostname)) {
    routes.push(asItIs);
  }
  return routes;
}

/** An address short enough for a tab, and without the secrets that it may carry. */
export function addressLabel(address: string): string {
  return address.replace(/[?#].*/, '').replace(/^\w+:\/\/([^/]*@)?|(\/status)?\/*$/g, '');
}
