import { promisify } from 'node:util';
import { brotliCompress, brotliDecompress, constants } from 'node:zlib';
import type { KubeClient } from '../../kube/client.ts';
import { CONFLICT, ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { keyOf, type KubeObject } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { KeyedMutex } from '../../protocol/keyed-mutex.ts';
import { DEVICE_DESCRIPTION_TYPE, type DeviceDescriptionSpec } from '../../resources/device-description.ts';
import { API_VERSION } from '../../resources/names.ts';
import { LimitError } from '../../stock/errors.ts';
import { STOCK_LIMITS } from '../../stock/limits.ts';
import { messageOf } from '../../telemetry/logger.ts';

const VERSION = 1;
/** In base64 it stays under etcd's limit for an object. */
const MAX_STORED_BYTES = 1024 * 1024;
/** A device's descriptions come in a burst, which is to cost one write. */
const FIRST_WRITE_MS = 1000;
const WRITE_INTERVAL_MS = 10_000;
/** Once the device has left. After that, another replica may well know better. */
const MAX_FAILURES = 30;

type Description = KubeObject & { spec: DeviceDescriptionSpec };
type Entries = Map<string, string>;
/** An EdgeDevice. */
export type Owner = Pick<KubeObject['metadata'], 'namespace' | 'name' | 'uid'>;

interface Unwritten {
  owner: Owner;
  /** Undefined deletes the key. */
  changes: Map<string, string | undefined>;
  failures: number;
  timer?: NodeJS.Timeout;
  /** Returns true while the device is connected here. */
  onWrite: (problem: string | undefined) => unknown;
}

async function encode(entries: Entries): Promise<DeviceDescriptionSpec> {
  const json = Buffer.from(JSON.stringify([...entries]));
  const params = { [constants.BROTLI_PARAM_QUALITY]: 4, [constants.BROTLI_PARAM_SIZE_HINT]: json.length };
  const bytes = await promisify(brotliCompress)(json, { params });
  if (bytes.length > MAX_STORED_BYTES)
    throw new LimitError(`compressed, they are over the limit of ${MAX_STORED_BYTES} bytes`);
  return { version: VERSION, data: bytes.toString('base64') };
}

/** One that an earlier EdgeDevice of that name has left is empty. */
async function decode(stored: Description | undefined, { uid }: Owner): Promise<Entries> {
  // A restore from a backup may leave it with no owner.
  if (!stored || stored.metadata.ownerReferences?.every((owner) => owner.uid !== uid)) return new Map();
  const { version, data } = stored.spec;
  if (version !== VERSION)
    throw new Error(`its DeviceDescription has version ${version}, from a later release`);
  const maxOutputLength = 8 * STOCK_LIMITS.memoBytes;
  const json = await promisify(brotliDecompress)(Buffer.from(data, 'base64'), { maxOutputLength });
  return new Map(JSON.parse(json.toString()) as [string, string][]);
}

function withChanges(entries: Entries, changes: Unwritten['changes'] = new Map()): Entries {
  for (const [key, text] of changes) {
    if (text === undefined) entries.delete(key);
    else entries.set(key, text);
  }
  return entries;
}

/**
 * Keeps each stock device's memos in a DeviceDescription, which its EdgeDevice owns. It writes only the keys that have
 * changed over what is stored, so two replicas between which a device moves lose nothing of each other's.
 */
export class DescriptionStore {
  readonly #client: Pick<KubeClient, 'get' | 'create' | 'replace'>;
  /** By the EdgeDevice's UID. They outlast its session. */
  readonly #unwritten = new Map<string, Unwritten>();
  readonly #mutex = new KeyedMutex();

  constructor(client: Pick<KubeClient, 'get' | 'create' | 'replace'>) {
    this.#client = client;
  }

  load(owner: Owner): Promise<Entries> {
    const read = async (): Promise<Entries> =>
      withChanges(await decode(await this.#get(owner), owner), this.#unwritten.get(owner.uid)?.changes);
    return this.#mutex.take(read, keyOf({ metadata: owner }));
  }

  /** It is written soon. `onWrite` hears how each try went. */
  change(owner: Owner, key: string, text: string | undefined, onWrite: Unwritten['onWrite']): void {
    const unwritten: Unwritten = this.#unwritten.get(owner.uid) ?? {
      owner,
      changes: new Map(),
      failures: 0,
      onWrite,
    };
    this.#unwritten.set(owner.uid, Object.assign(unwritten, { onWrite }));
    unwritten.changes.set(key, text);
    if (!unwritten.timer) this.#writeAfter(unwritten, FIRST_WRITE_MS);
  }

  /** Resolves once the cluster has every change so far. */
  flush(owner: Owner): Promise<void> {
    return this.#mutex.take(() => this.#writeChanges(owner), keyOf({ metadata: owner }));
  }

  /** Never rejects. */
  async flushAll(): Promise<void> {
    await Promise.allSettled([...this.#unwritten.values()].map(({ owner }) => this.flush(owner)));
  }

  /** The EdgeDevice of this key is deleted. */
  forget(device: string): void {
    for (const [uid, { owner, timer }] of this.#unwritten) {
      if (keyOf({ metadata: owner }) !== device) continue;
      clearTimeout(timer);
      this.#unwritten.delete(uid);
    }
  }

  #get(owner: Owner): Promise<Description | undefined> {
    return ignoring([NOT_FOUND], this.#client.get<Description>(pathOf('devicedescriptions', owner)));
  }

  #writeAfter(unwritten: Unwritten, delayMs: number): void {
    clearTimeout(unwritten.timer);
    unwritten.timer = setTimeout(() => {
      const isDone = unwritten.changes.size === 0 || unwritten.failures >= MAX_FAILURES;
      if (isDone) this.#unwritten.delete(unwritten.owner.uid);
      // `onWrite` has heard of it.
      else this.flush(unwritten.owner).catch(() => {});
    }, delayMs).unref();
  }

  async #writeChanges(owner: Owner): Promise<void> {
    const unwritten = this.#unwritten.get(owner.uid);
    if (!unwritten?.changes.size) return;
    const changes = new Map(unwritten.changes);
    clearTimeout(unwritten.timer);
    try {
      if (!(await this.#write(owner, changes)) && !(await this.#write(owner, changes)))
        throw new Error('another replica is writing them too');
      for (const [key, text] of changes)
        if (unwritten.changes.get(key) === text) unwritten.changes.delete(key);
      unwritten.failures = 0;
      unwritten.onWrite(undefined);
    } catch (error) {
      const isHere = unwritten.onWrite(messageOf(error)) === true;
      if (!isHere || error instanceof LimitError) unwritten.failures++;
      throw error;
    } finally {
      this.#writeAfter(unwritten, WRITE_INTERVAL_MS);
    }
  }

  /** Undefined after a conflict. */
  async #write(owner: Owner, changes: Unwritten['changes']): Promise<unknown> {
    const { namespace, name, uid } = owner;
    const stored = await this.#get(owner);
    const ownerReferences = [{ apiVersion: API_VERSION, kind: 'EdgeDevice', name, uid }];
    const body = {
      ...DEVICE_DESCRIPTION_TYPE,
      metadata: { name, ownerReferences, resourceVersion: stored?.metadata.resourceVersion },
      spec: await encode(withChanges(await decode(stored, owner), changes)),
    };
    const write = stored
      ? this.#client.replace(pathOf('devicedescriptions', owner), body)
      : this.#client.create(pathOf('devicedescriptions', { namespace }), body);
    return ignoring([CONFLICT], write);
  }
}
