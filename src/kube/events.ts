import { randomBytes } from 'node:crypto';
import { API_VERSION } from '../resources/names.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { KubeClient } from './client.ts';
import { CONFLICT, FORBIDDEN, ignoring, INVALID, NOT_FOUND } from './errors.ts';
import { timestamp, type KubeObject } from './objects.ts';
import { pathOf } from './paths.ts';
import { WorkQueue } from './work-queue.ts';

const REMEMBERED = 4096;
/** As a kubelet: a burst per object, then one every few minutes. */
const RATE = { burst: 25, refillMs: 300_000 };

export interface EventSubject {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  namespace?: string;
  fieldPath?: string;
}

/** For one of our own resources. */
export function subjectOf(kind: string, { metadata: { name, namespace, uid } }: KubeObject): EventSubject {
  return { apiVersion: API_VERSION, kind, name, namespace, uid };
}

export interface EventText {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

interface Series extends EventText {
  subject: EventSubject;
  name: string;
  count: number;
  first: string;
  last: string;
}

/** Records Events in the background. Repeats raise a count, and a flood is dropped. */
export class EventRecorder {
  readonly #client: KubeClient;
  readonly #queue: WorkQueue;
  readonly #series = new Map<string, Series>();
  /** Per object, the time at which its token bucket is full again. */
  readonly #refilledAt = new Map<string, number>();

  constructor(client: KubeClient, log: Logger) {
    this.#client = client;
    this.#queue = new WorkQueue({
      name: 'events',
      concurrency: 4,
      log,
      reconcile: (key) => this.#write(key),
    });
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#queue.run(signal);
  }

  record(subject: EventSubject, { type, reason, message }: EventText): void {
    if (!this.#spend(subject.uid)) return;
    const key = JSON.stringify([subject.uid, subject.fieldPath, reason, message]);
    const now = timestamp();
    const name = `${subject.name.slice(0, 200).replace(/[.-]+$/, '')}.${randomBytes(8).toString('hex')}`;
    const series = this.#series.get(key) ?? { subject, type, reason, message, name, count: 0, first: now };
    remember(this.#series, key, { ...series, count: series.count + 1, last: now });
    this.#queue.add(key);
  }

  #spend(uid: string): boolean {
    const refilledAt = Math.max(this.#refilledAt.get(uid) ?? 0, Date.now()) + RATE.refillMs;
    if (refilledAt > Date.now() + RATE.burst * RATE.refillMs) return false;
    remember(this.#refilledAt, uid, refilledAt);
    return true;
  }

  async #write(key: string): Promise<void> {
    const series = this.#series.get(key);
    if (!series) return;
    const { subject, name, type, reason, message, count } = series;
    const namespace = subject.namespace ?? 'default';
    const progress = { count, lastTimestamp: series.last };
    if (count > 1) {
      const update = this.#client.patch(
        pathOf('events', { namespace, name }),
        'merge',
        progress,
        'background',
      );
      if (await ignoring([NOT_FOUND], update)) return;
    }
    const event = {
      metadata: { name },
      involvedObject: subject,
      source: { component: 'motelet' },
      firstTimestamp: series.first,
      type,
      reason,
      message: message.slice(0, 1024),
      ...progress,
    };
    // The namespace may be on its way out, and then nobody is left to read it.
    const hopeless = [FORBIDDEN, NOT_FOUND, CONFLICT, INVALID];
    await ignoring(hopeless, this.#client.create(pathOf('events', { namespace }), event, 'background'));
  }
}

/** Sets the key as the newest, and forgets the oldest when there are too many. */
function remember<T>(map: Map<string, T>, key: string, value: T): void {
  map.delete(key);
  map.set(key, value);
  if (map.size > REMEMBERED) map.delete(map.keys().next().value ?? key);
}
