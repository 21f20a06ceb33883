import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, type Logger } from '../telemetry/logger.ts';
import type { KubeClient } from './client.ts';
import { GONE, hasStatus } from './errors.ts';
import { hasChangedSince, latestVersion, listAll, watchFrom, type Selection } from './list-watch.ts';
import { keyOf, type KubeObject } from './objects.ts';
import { shareStrings } from './shared-strings.ts';
import { backoffMs } from './work-queue.ts';

/** A quiet watch gets a bookmark every minute, so one that is silent for this long is dead. */
const SILENCE_MS = 150_000;
const CATCH_UP_PAUSE_MS = 250;
const VERSION_TOO_NEW = 504;

/** One side is undefined for a new or a deleted object. A replacement (a new UID) is one of each. */
export type ChangeListener<T> = (current: T | undefined, previous: T | undefined) => void;

export interface FeedOptions<T> extends Selection {
  /** Drops what will never be read, to save memory. */
  trim?: (object: T) => T;
  silenceMs?: number;
}

const versionOf = (object: KubeObject): bigint => BigInt(object.metadata.resourceVersion);

/** One list and watch, with the objects that it has brought. `Watched` has the contract of its methods. */
export class Feed<T extends KubeObject> {
  readonly synced: Promise<void>;
  readonly #client: KubeClient;
  readonly #options: FeedOptions<T>;
  readonly #log: Logger;
  readonly #objects = new Map<string, T>();
  readonly #listeners = new Set<ChangeListener<T>>();
  #markSynced = (): void => {};
  #version = 0n;
  #isStopped = false;
  #watching = new AbortController();
  #catchingUp = Promise.resolve();
  #nextCatchUp: Promise<void> | undefined;

  constructor(client: KubeClient, log: Logger, options: FeedOptions<T>) {
    this.#client = client;
    this.#options = options;
    this.#log = log.child({ watch: options.path });
    this.synced = new Promise((resolve) => (this.#markSynced = resolve));
  }

  get(key: string): T | undefined {
    return this.#objects.get(key);
  }

  values(): IterableIterator<T> {
    return this.#objects.values();
  }

  onChange(listener: ChangeListener<T>, signal?: AbortSignal): void {
    if (signal?.aborted) return;
    this.#listeners.add(listener);
    signal?.addEventListener('abort', () => this.#listeners.delete(listener));
    for (const object of this.#objects.values()) listener(object, undefined);
  }

  remember(object: T): void {
    if (versionOf(object) > this.#version) this.#store(this.#trim(object));
  }

  catchUp(): Promise<void> {
    return (this.#nextCatchUp ??= this.#catchingUp.then(() => {
      this.#nextCatchUp = undefined;
      return (this.#catchingUp = this.#reachPresent());
    }));
  }

  async run(signal: AbortSignal): Promise<void> {
    this.#isStopped = signal.aborted;
    signal.addEventListener('abort', () => {
      this.#isStopped = true;
      this.#watching.abort();
    });
    let mustList = true;
    for (let failures = 0; !signal.aborted;) {
      try {
        if (mustList) await this.#list(signal);
        mustList = false;
        await this.#watch(() => (failures = 0));
      } catch (error) {
        if (signal.aborted) return;
        mustList ||= hasStatus(error, GONE, VERSION_TOO_NEW);
        if (failures % 10 === 0 && !this.#watching.signal.aborted)
          this.#log.warn({ error: messageOf(error) }, 'watch interrupted; retrying');
      }
      await sleep(backoffMs(++failures, 3000), undefined, { signal }).catch(() => {});
    }
  }

  async #reachPresent(): Promise<void> {
    for (let present: bigint | undefined; !this.#isStopped;) {
      const from = this.#version;
      try {
        present ??= await latestVersion(this.#client, this.#options);
        if (from >= present || !(await hasChangedSince(this.#client, this.#options, from))) return;
      } catch {
        // The watch meets the same trouble, and reports it.
      }
      await sleep(CATCH_UP_PAUSE_MS);
      // It is behind and does not move, so its connection may be dead.
      if (this.#version === from) this.#watching.abort();
    }
  }

  async #list(signal: AbortSignal): Promise<void> {
    const before = new Set(this.#objects.values());
    const { items, version } = await listAll<T>(this.#client, { ...this.#options, signal }, (object) =>
      this.#trim(object),
    );
    // The list overrules even newer versions, as after a restore, but not what was written meanwhile.
    const isNewer = (object: T): boolean => !before.has(object) && versionOf(object) > BigInt(version);
    const listed = new Set(items.map(keyOf));
    this.#version = BigInt(version);
    for (const [key, object] of this.#objects) {
      if (!listed.has(key) && !isNewer(object)) this.#set(key, undefined);
    }
    for (const item of items) {
      const held = this.#objects.get(keyOf(item));
      if (!held || (versionOf(held) !== versionOf(item) && !isNewer(held))) this.#set(keyOf(item), item);
    }
    this.#markSynced();
  }

  async #watch(onEvent: () => void): Promise<void> {
    if (this.#isStopped) return;
    const { signal } = (this.#watching = new AbortController());
    const from = { version: String(this.#version), silenceMs: this.#options.silenceMs ?? SILENCE_MS, signal };
    for await (const { type, object } of watchFrom<T>(this.#client, this.#options, from)) {
      onEvent();
      this.#version = versionOf(object);
      if (type === 'ADDED' || type === 'MODIFIED') this.#store(this.#trim(object));
      const held = type === 'DELETED' && this.#objects.get(keyOf(object));
      if (held && versionOf(held) <= this.#version) this.#set(keyOf(object), undefined);
    }
  }

  #store(object: T): void {
    const held = this.#objects.get(keyOf(object));
    if (!held || versionOf(held) < versionOf(object)) this.#set(keyOf(object), object);
  }

  #set(key: string, current: T | undefined): void {
    const previous = this.#objects.get(key);
    if (current && previous && current.metadata.uid !== previous.metadata.uid) {
      this.#set(key, undefined);
      return this.#set(key, current);
    }
    if (current) shareStrings(current);
    if (current) this.#objects.set(key, current);
    else this.#objects.delete(key);
    for (const listener of this.#listeners) listener(current, previous);
  }

  #trim(object: T): T {
    object.metadata.managedFields = undefined;
    return this.#options.trim?.(object) ?? object;
  }
}
