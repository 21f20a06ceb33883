// What the tests of a virtual node need in place of a cluster, a device and real time.
import { setImmediate as promisesSettled } from 'node:timers/promises';
import { Subject, VirtualTimeScheduler } from 'rxjs';
import type { Cause } from '../../src/formats/cause.ts';
import { edgeDeviceDefinition } from '../../src/resources/edge-device.ts';

export const EPOCH_MS = Date.parse('2030-01-01T00:00:00Z');
export const RESTART_GRACE_MS = 90_000;
export const OFFLINE_AFTER_MS = 30_000;
export const LOST: Cause = { reason: 'ConnectionLost', message: 'the connection was lost' };

export function edgeDevice({ name = 'one', spec = {}, status }: any = {}): any {
  const connectivity = { offlineAfter: `${OFFLINE_AFTER_MS}ms`, ...spec.connectivity };
  return {
    metadata: { namespace: 'site', name, uid: name, generation: 1 },
    spec: edgeDeviceDefinition.spec.parse({ ...spec, connectivity }),
    status,
  };
}

export function virtualClock() {
  const scheduler = new VirtualTimeScheduler();
  let wallStartMs = EPOCH_MS;
  return {
    scheduler,
    now: () => ({ wallMs: wallStartMs + scheduler.frame, monotonicMs: scheduler.frame }),
    /** As an operator who sets the machine's clock. */
    stepWallClock: (ms: number) => void (wallStartMs += ms),
    async pass(ms: number) {
      await promisesSettled();
      scheduler.maxFrames = scheduler.frame + ms;
      scheduler.flush();
      scheduler.frame = scheduler.maxFrames;
      await promisesSettled();
    },
  };
}

/** A DeviceSession whose device the test plays. `more` replaces its members. */
export function scriptedSession(more: object = {}): any {
  const nodeInfo$ = new Subject<object>();
  const extInfo$ = new Subject<object[]>();
  const work$ = new Subject<void>();
  const session = {
    identity: { device: 'site/one', topicNamespace: 'motelet/site/one', credential: '' },
    transport: 'direct',
    remoteAddress: '192.0.2.1',
    traffic: { received: 0, sent: 0 },
    isOpen: true,
    cause: undefined as Cause | undefined,
    nodeInfo$,
    extInfo$,
    work$,
    refreshes: 0,
    start: () => new Promise(() => {}),
    refresh: async () => {
      session.refreshes++;
    },
    close(cause: Cause) {
      if (!session.isOpen) return;
      session.isOpen = false;
      session.cause = cause;
      for (const stream of [work$, extInfo$, nodeInfo$]) stream.complete();
    },
    drop: (cause: Cause) => session.close(cause),
    retire: async (cause: Cause) => (session.close(cause), false),
    answer: (info: object = {}) => nodeInfo$.next({ info, isFull: true }),
    report: (info: object = {}) => nodeInfo$.next({ info, isFull: false }),
    ...more,
  };
  return session;
}
