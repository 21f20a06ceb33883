import { accessSync, constants, mkdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../kube/client.ts';
import { FORBIDDEN, hasStatus, NOT_FOUND } from '../kube/errors.ts';
import { pathOf } from '../kube/paths.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { HostPort } from '../command-line/address-values.ts';
import { explain } from '../kube/explain-error.ts';

const NAMESPACED = [
  'edgedevices',
  'jointokens',
  'peripherals',
  'fleetjobs',
  'devicepools',
  'advertisements',
  'pods',
] as const;
const CLUSTER_WIDE = ['nodes', 'namespaces', 'runtimeclasses'] as const;
const BIND_PROBLEMS: Record<string, string> = {
  EADDRINUSE: 'the port is in use; stop what uses it, or choose another',
  EACCES: 'this user may not use the port; choose one above 1023',
};

export function checkStateDirectory(directory: string): void {
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    accessSync(directory, constants.W_OK);
  } catch (cause) {
    throw new Error(
      `cannot write to ${directory} (${(cause as NodeJS.ErrnoException).code}); choose another --state-dir`,
      { cause },
    );
  }
}

/** KeyedMutex a failure to listen into advice. */
export async function binding<T>(flag: string, { host, port }: HostPort, listening: Promise<T>): Promise<T> {
  try {
    return await listening;
  } catch (cause) {
    const { code = '', syscall } = cause as NodeJS.ErrnoException;
    if (!syscall) throw cause;
    const problem = BIND_PROBLEMS[code] ?? `${code}; choose an address of this machine`;
    throw new Error(`cannot listen on ${host}:${port}: ${problem} with ${flag}`, { cause });
  }
}

/** Waits for an API server that is away, and throws for what waiting will not fix. */
export async function checkCluster(
  client: KubeClient,
  { namespace: own, namespaces }: { namespace: string; namespaces?: string[] },
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const paths = [
    ...(namespaces ?? [undefined]).flatMap((namespace) =>
      NAMESPACED.map((resource) => pathOf(resource, { namespace })),
    ),
    ...CLUSTER_WIDE.map((resource) => pathOf(resource)),
    pathOf('leases', { namespace: own }),
    pathOf('enrolmentrecords', { namespace: own }),
  ];
  for (let attempt = 0; !signal.aborted; attempt++) {
    try {
      await Promise.all(paths.map((path) => client.get(`${path}?limit=1`)));
      return;
    } catch (error) {
      // An API server that has just started refuses for a moment what it will allow.
      const isSettled = hasStatus(error, 401, FORBIDDEN, NOT_FOUND) && (await isReady(client));
      if (isSettled && hasStatus(error, FORBIDDEN)) {
        throw new Error(`${error.message}; apply deploy/rbac.yaml and run as its service account`, {
          cause: error,
        });
      }
      if (isSettled) throw explain(error, client);
      if (attempt % 30 === 0)
        log.warn({ error: explain(error, client).message }, 'waiting for the API server');
    }
    await sleep(1000, undefined, { signal }).catch(() => {});
  }
}

function isReady(client: KubeClient): Promise<boolean> {
  return client.stream('/readyz', { silenceMs: 10_000 }).then(
    (response) => Boolean(response.resume()),
    (error) => hasStatus(error, 401, FORBIDDEN, NOT_FOUND),
  );
}
