import { EventEmitter, on } from 'node:events';
import { pathOf, type Resource } from '../../src/kube/paths.ts';
import { Informer } from '../../src/kube/informer.ts';
import { createLogger } from '../../src/telemetry/logger.ts';
import type { Fleet } from './fleet.ts';
import type { Context } from './suite.ts';

/** Watches one kind, so that a change is seen when it happens and polling loads nothing. */
export async function observe(
  { defer }: Context,
  fleet: Fleet,
  resource: Resource,
  onObject?: (object: any) => unknown,
) {
  const watched = new Informer<any>(fleet.admin, createLogger('silent'), { path: pathOf(resource) });
  const stopping = new AbortController();
  const running = watched.run(stopping.signal);
  defer(() => (stopping.abort(), running));
  const changes = new EventEmitter().setMaxListeners(0);
  watched.onChange((object) => {
    if (object) onObject?.(object);
    changes.emit('change');
  });
  await watched.synced;
  return async function until(holds: (objects: Informer<any>) => unknown, timeoutMs = 120_000) {
    if (holds(watched)) return;
    for await (const _ of on(changes, 'change', { signal: AbortSignal.timeout(timeoutMs) }))
      if (holds(watched)) return;
  };
}
