import type { IncomingMessage } from 'node:http';

export type ReportName = 'resource' | 'device' | 'summary' | 'pods';

export interface PodRoute {
  kind: 'logs' | 'exec' | 'attach' | 'port-forward';
  namespace: string;
  pod: string;
  /** Empty for a port-forward. */
  container: string;
}

type Target = PodRoute | { kind: 'report'; report: ReportName } | { kind: 'health' } | { kind: 'unknown' };

export type Route = Target & {
  query: URLSearchParams;
  /** The node that the request is confined to, if it names one. */
  node: string | undefined;
  /** Any one of these subresources of `nodes` lets a caller in, with this verb. */
  subresources: string[];
  verb: string;
};

const CONTAINER_ROUTES = new Map<string, PodRoute['kind']>([
  ['containerLogs', 'logs'],
  ['exec', 'exec'],
  ['attach', 'attach'],
]);
const REPORTS = new Map<string, ReportName>([
  ['metrics', 'device'],
  ['metrics/device', 'device'],
  ['metrics/resource', 'resource'],
  ['stats/summary', 'summary'],
  ['pods', 'pods'],
]);
const SUBRESOURCES = new Map([
  ['stats', ['stats']],
  ['metrics', ['metrics']],
  ['logs', ['log']],
  ['pods', ['pods', 'proxy']],
  ['healthz', ['healthz', 'proxy']],
  ['configz', ['configz', 'proxy']],
]);
const VERBS: Record<string, string> = {
  GET: 'get',
  HEAD: 'get',
  PUT: 'update',
  PATCH: 'patch',
  DELETE: 'delete',
};

/** Never throws: what is wrong with a request is said only to a caller that is let in. */
export function routeOf(request: IncomingMessage, isUpgrade: boolean): Route {
  // Split by hand: resolving `..` would let the path and X-Forwarded-Uri mean different nodes.
  const [, path = '', search] = /^\/([^?]*?)\/?(?:\?(.*))?$/s.exec(request.url ?? '') ?? [];
  const segments = path.split('/');
  const named =
    segments[1] === 'nodes' && SUBRESOURCES.has(segments[0]!) ? segments.splice(1, 2)[1] : undefined;
  // On an upgrade the API server passes on whatever its own caller put in the header.
  const proxied = isUpgrade ? undefined : proxiedNode(request);
  const node = proxied ?? named;
  const target: Target = named && named !== node ? { kind: 'unknown' } : targetOf(segments);
  return {
    ...target,
    node,
    query: new URLSearchParams(search),
    subresources: SUBRESOURCES.get(segments[0]!) ?? ['proxy'],
    verb: isStreaming(target) ? 'create' : (VERBS[request.method ?? ''] ?? 'create'),
  };
}

export function isStreaming({ kind }: Target): boolean {
  return kind === 'exec' || kind === 'attach' || kind === 'port-forward';
}

function targetOf(segments: string[]): Target {
  const [first = '', namespace = '', pod = '', container = ''] = segments;
  const kind = CONTAINER_ROUTES.get(first);
  if (kind && segments.length === 4) return { kind, namespace, pod, container };
  if (first === 'portForward' && segments.length === 3)
    return { kind: 'port-forward', namespace, pod, container };
  if (first === 'healthz' && segments.length === 1) return { kind: 'health' };
  const report = REPORTS.get(segments.join('/'));
  return report ? { kind: 'report', report } : { kind: 'unknown' };
}

/** The node proxy takes `NAME`, `NAME:PORT` and `SCHEME:NAME:PORT`. */
function proxiedNode(request: IncomingMessage): string | undefined {
  const uri = String(request.headers['x-forwarded-uri'] ?? '');
  const parts = /^\/api\/v1\/nodes\/([^/]+)\/proxy(?:\/|$)/.exec(uri)?.[1]?.split(/:|%3A/i);
  return parts?.[parts.length === 3 ? 1 : 0];
}
