/** When kernels are given a `client` of the selected cluster, and the Python that gives it. */

import { Cluster } from '../api/types';

/**
 * How far to go with a working client that we gave earlier: `fill` leaves it, `move` replaces it
 * unless it holds futures, and `force` replaces it even then.
 */
export type Urge = 'fill' | 'move' | 'force';

/** Finds the moments at which running kernels have to be looked at. */
export class SelectionWatch {
  private start: string | null = null;

  /** `chosen` is the name that the user had selected when the page loaded. */
  constructor(private chosen: string | undefined) {}

  /** `cluster` is the selected one or its stand-in, and undefined while the setting is off. */
  next(cluster: Cluster | undefined, selected: string | undefined): Urge | null {
    const before = this.start;
    if (cluster?.state !== 'running') {
      this.start = null;
      return null;
    }
    this.start = `${cluster.name} ${cluster.connection?.address}`;
    // A stand-in changes as clusters come and go, and only the user's choice may move a kernel.
    if (cluster.name === selected && selected !== this.chosen) {
      this.chosen = selected;
      return 'move';
    }
    return this.start === before ? null : 'fill';
  }
}

/** The kernel decides, since only it knows what `client` is, and the request may wait in it. */
const GIVE = `
import contextlib, importlib.util, sys

def given_for(client):
    is_client = isinstance(client, getattr(sys.modules.get("distributed"), "Client", ()))
    return getattr(client, "_dask_offload_given", None) if is_client else None

def has_own_client():
    if "client" in user and not given_for(user["client"]):
        return True
    try:
        return not given_for(sys.modules["distributed"].default_client())
    except (KeyError, ValueError):
        return False

def give():
    if has_own_client():
        return
    old = user.get("client")
    works = old is not None and old.status == "running"
    if works and (urge == "fill" or given_for(old) == name):
        return
    if works and old.futures and urge != "force":
        return "holds"
    code = plain_snippet
    if importlib.util.find_spec("dask_offload"):
        import dask_offload
        # Connecting would start a cluster that has stopped meanwhile.
        with contextlib.suppress(dask_offload.OffloadError):
            if dask_offload.Cluster(name).info().state not in ("starting", "running"):
                return
        code = snippet
    made = {}
    exec(code, made)
    made["client"]._dask_offload_given = name
    user["client"] = made["client"]
    is_named = any(value is old and key[:1] != "_" for key, value in user.items())
    if works and not old.futures and not is_named:
        old.close()
    return "moved" if works else None
`;

/** An expression that sets no name but `client`. Its value is `'holds'`, `'moved'` or `None`. */
export function connectExpression({ name, snippet, plain_snippet }: Cluster, urge: Urge): string {
  const given = JSON.stringify({ name, snippet, plain_snippet, urge });
  const run = `lambda scope: exec(${JSON.stringify(GIVE)}, scope) or scope["give"]()`;
  return `(${run})({"user": globals(), **${given}})`;
}
