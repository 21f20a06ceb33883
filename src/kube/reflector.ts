import { setTimeout as sleep } from 'node:timers/promises';
import { API_VERSION } from '../resources/names.ts';
import { messageOf, type Logger } from '../telemetry/logger.ts';
import { appliersOf } from './applied-fields.ts';
import type { KubeClient } from './client.ts';
import { isSame } from './difference.ts';
import { ApiError, FORBIDDEN, GONE, hasStatus, NOT_FOUND } from './errors.ts';
import {
  cachedVersion,
  hasChangedSince,
  latestVersion,
  listAll,
  watchFrom,
  type Selection,
} from './list-watch.ts';
import { keyOf, type KubeObject } from './objects.ts';
import { withOverrides } from './overrides.ts';
import type { RestoreSubject } from './restores.ts';
import { backoffMs } from './work-queue.ts';

/** A quiet kind may get no bookmarks, so the server is asked to end each watch sooner than this. One that outlasts it in silence is dead. */
const SILENCE_MS = 50_000;
/** How far from the time that was asked for a watch may end, and still count as unbroken. */
const END_TOLERANCE_MS = 5000;
const REPLAY = { seconds: 1, silenceMs: 5000 };
const CATCH_UP_PAUSE_MS = 250;
const POLL_MS = 5000;

/** One side is undefined for a new or a deleted object. A replacement (a new UID) is one of each. */
export type ChangeListener<T> = (current: T | undefined, previous: T | undefined) => void;

export interface ReflectorOptions<T> extends Selection {
  /** Drops what will never be read, to save memory. */
  trim?: (object: T) => T;
  silenceMs?: number;
}

const versionOf = (object: KubeObject): bigint => BigInt(object.metadata.resourceVersion);

/** After a restore, etcd gives its revisions out a second time. A list leaves out the kind of its items. */
function isSameObject(stored: KubeObject, listed: KubeObject): boolean {
  const untyped = { kind: undefined, apiVersion: undefined };
  return (
    versionOf(stored) === versionOf(listed) && isSame({ ...stored, ...untyped }, { ...listed, ...untyped })
  );
}

/** A refusal, as for a lack of permissions or under load, shows that the server is there and has nothing against our version. */
const isRefusal = (error: unknown): boolean =>
  error instanceof ApiError && error.status < 500 && error.status !== GONE;

/**
 * One list and watch, with the objects that it has brought. `Informer` has the contract of its methods.
 * It lists again after any break in the watch: etcd may have been restored meanwhile, and once its revision
 * has passed ours again, no version shows that.
 */
export class Reflector<T extends KubeObject> {
  readonly synced: Promise<void>;
  readonly #client: KubeClient;
  readonly #options: ReflectorOptions<T>;
  readonly #log: Logger;
  readonly #objects = new Map<string, T>();
  readonly #listeners = new Set<ChangeListener<T>>();
  #markSynced = (): void => {};
  readonly #subject: RestoreSubject;
  #version = 0n;
  /** Also counts the answers to writes. */
  #highestVersion = 0n;
  #due: 'watch' | 'replay' | 'list' = 'list';
  #isListing = false;
  /** The server's watch cache is from before a restore, and would bring what never happened. */
  #isPolling = false;
  /** Those that wait for a list which has yet to begin. */
  readonly #awaitingList = new Set<() => void>();
  #isStopped = false;
  #watching = new AbortController();
  #catchingUp = Promise.resolve();
  #nextCatchUp: Promise<void> | undefined;

  constructor(client: KubeClient, log: Logger, options: ReflectorOptions<T>) {
    this.#client = client;
    this.#options = options;
    this.#log = log.child({ watch: options.path });
    this.synced = new Promise((resolve) => (this.#markSynced = resolve));
    this.#subject = {
      log,
      highestVersion: () => this.#highestVersion,
      latestVersion: () => latestVersion(client, options),
      listAgain: () => this.#listAgain(),
    };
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
    this.#noteVersion(object);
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
    this.#client.restores.add(this.#subject);
    for (let failures = 0; !signal.aborted;) {
      try {
        if (await this.#follow(signal, () => (failures = 0))) continue;
      } catch (error) {
        if (failures % 10 === 0 && !signal.aborted)
          this.#log.warn({ error: messageOf(error) }, 'watch interrupted; retrying');
      }
      await sleep(backoffMs(++failures, 3000), undefined, { signal }).catch(() => {});
    }
    this.#client.restores.delete(this.#subject);
    for (const resolve of this.#awaitingList) resolve();
  }

  /** One watch, after a list if that is due. Resolves to whether the next may follow at once. */
  async #follow(signal: AbortSignal, onProgress: () => void): Promise<boolean> {
    // What was missed comes sooner this way than from a long list. The list reports any trouble.
    if (this.#due === 'replay') await this.#watch(REPLAY).catch(() => {});
    if (this.#due !== 'watch' || this.#isPolling) await this.#refresh(signal);
    if (this.#due !== 'watch') return true;
    if (this.#isPolling) return sleep(POLL_MS, true, { signal });
    const { silenceMs = SILENCE_MS } = this.#options;
    const seconds = Math.max(1, Math.floor((silenceMs / 1000) * (0.6 + Math.random() * 0.2)));
    const dueAt = performance.now() + seconds * 1000;
    try {
      await this.#watch({ seconds, silenceMs }, onProgress);
    } catch (error) {
      if (this.#watching.signal.aborted) return false;
      if (!isRefusal(error)) this.#noteBreak();
      if (!hasStatus(error, GONE)) throw error;
      this.#due = 'list';
      return false;
    }
    const lateMs = performance.now() - dueAt;
    const isOnTime = lateMs > -500 && lateMs < END_TOLERANCE_MS;
    if (isOnTime) onProgress();
    else this.#noteBreak();
    return isOnTime;
  }

  #noteBreak(): void {
    if (this.#due === 'watch') this.#due = 'replay';
  }

  #listAgain(): Promise<void> {
    this.#due = 'list';
    this.#watching.abort();
    return new Promise((resolve) => this.#awaitingList.add(resolve));
  }

  async #reachPresent(): Promise<void> {
    for (let present: bigint | undefined; !this.#isStopped;) {
      const from = this.#version;
      try {
        present ??= await this.#present();
        if (await this.#hasReached(from, present)) return;
      } catch {
        // The watch meets the same trouble, and reports it.
      }
      await sleep(CATCH_UP_PAUSE_MS);
      // It is behind and does not move, so its connection may be dead.
      if (this.#version === from) this.#watching.abort();
    }
  }

  async #present(): Promise<bigint> {
    const known = this.#highestVersion;
    const present = await latestVersion(this.#client, this.#options);
    this.#client.restores.compare(this.#subject, known, present);
    return present;
  }

  async #hasReached(from: bigint, present: bigint): Promise<boolean> {
    const isSettled = (): boolean => this.#due === 'watch' && !this.#isListing;
    if (!isSettled()) return false;
    if (this.#version >= present) return true;
    return !this.#isPolling && !(await hasChangedSince(this.#client, this.#options, from)) && isSettled();
  }

  async #refresh(signal: AbortSignal): Promise<void> {
    const awaiting = [...this.#awaitingList];
    const release = (): void =>
      awaiting.forEach((resolve) => this.#awaitingList.delete(resolve) && resolve());
    const known = this.#highestVersion;
    const wasReplaying = this.#due === 'replay';
    this.#due = 'watch';
    this.#isListing = true;
    try {
      const cached = known > 0n ? await cachedVersion(this.#client, this.#options, signal) : 0n;
      await this.#list(signal);
      if (cached > this.#version && !this.#isPolling)
        this.#log.warn('the API server was not restarted when etcd was restored; polling until it is');
      this.#isPolling = cached > this.#version;
    } catch (error) {
      // The server is still away, so the replay has most likely brought nothing either.
      const isAway = wasReplaying && this.#due === 'watch' && !(error instanceof ApiError);
      this.#due = isAway ? 'replay' : 'list';
      // That may last, and the other watches are of use without this one.
      if (hasStatus(error, FORBIDDEN, NOT_FOUND)) release();
      throw error;
    } finally {
      this.#isListing = false;
    }
    this.#client.restores.compare(this.#subject, known, this.#version);
    release();
  }

  async #list(signal: AbortSignal): Promise<void> {
    const before = new Set(this.#objects.values());
    const { items, version } = await listAll<T>(this.#client, { ...this.#options, signal }, (object) =>
      this.#trim(object),
    );
    // The list overrules even newer versions, as after a restore, but not what was written meanwhile.
    const isNewer = (object: T): boolean => !before.has(object) && versionOf(object) > BigInt(version);
    const listed = new Set(items.map(keyOf));
    // Only another history can hold a change that is older than our watch, and that the watch did not bring.
    const isUnheardOf = (item: T): boolean => {
      const stored = this.#objects.get(keyOf(item));
      if (versionOf(item) > this.#version) return false;
      return !stored || (before.has(stored) && versionOf(stored) !== versionOf(item));
    };
    if (items.some(isUnheardOf)) this.#client.restores.noteRestore(this.#subject);
    this.#version = BigInt(version);
    this.#highestVersion = this.#version;
    for (const [key, object] of this.#objects) {
      if (!listed.has(key) && !isNewer(object)) this.#set(key, undefined);
    }
    for (const item of items) {
      const stored = this.#objects.get(keyOf(item));
      if (!stored || (!isSameObject(stored, item) && !isNewer(stored))) this.#set(keyOf(item), item);
    }
    this.#markSynced();
  }

  async #watch(limits: { seconds: number; silenceMs: number }, onEvent = (): void => {}): Promise<void> {
    if (this.#isStopped) return;
    this.#watching = new AbortController();
    const from = { ...limits, version: String(this.#version), signal: this.#watching.signal };
    for await (const { type, object } of watchFrom<T>(this.#client, this.#options, from)) {
      onEvent();
      this.#version = versionOf(object);
      this.#noteVersion(object);
      if (type === 'ADDED' || type === 'MODIFIED') this.#store(this.#trim(object));
      const stored = type === 'DELETED' && this.#objects.get(keyOf(object));
      if (stored && versionOf(stored) <= this.#version) this.#set(keyOf(object), undefined);
    }
  }

  #noteVersion(object: T): void {
    if (versionOf(object) > this.#highestVersion) this.#highestVersion = versionOf(object);
  }

  #store(object: T): void {
    const stored = this.#objects.get(keyOf(object));
    if (!stored || versionOf(stored) < versionOf(object)) this.#set(keyOf(object), object);
  }

  #set(key: string, current: T | undefined): void {
    const previous = this.#objects.get(key);
    if (current && previous && current.metadata.uid !== previous.metadata.uid) {
      this.#set(key, undefined);
      return this.#set(key, current);
    }
    if (current) this.#objects.set(key, current);
    else this.#objects.delete(key);
    for (const listener of this.#listeners) listener(current, previous);
  }

  #trim(object: T): T {
    const isOurKind = this.#options.path.includes(API_VERSION);
    object.metadata.managedFields = isOurKind ? appliersOf(object) : undefined;
    if (isOurKind) withOverrides(object);
    return this.#options.trim?.(object) ?? object;
  }
}
