import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { shortHash } from '../../../src/protocol/pod-hashes.ts';
import { flushDirectory, writeDurably } from '../durable-file.ts';
import type { PodRecord } from './pod-record.ts';

const FILE = 'pod.json';

export class LaterFormat extends Error {}

const checksumOf = (record: object): string => shortHash(Buffer.from(JSON.stringify(record)));

/** The pods' records on disk, a directory for each. A power cut leaves the old record or the new one. */
export class PodStore<Stored extends { version: 1 } = PodRecord> {
  readonly #root: string;

  constructor(stateDirectory: string) {
    this.#root = join(stateDirectory, 'pods');
  }

  directoryOf(uid: string): string {
    // It comes from the gateway, and becomes a path.
    if (!/^[\w-]{1,64}$/.test(uid)) throw new Error('not a pod UID');
    return join(this.#root, uid);
  }

  uids(): string[] {
    return existsSync(this.#root) ? readdirSync(this.#root).filter((name) => /^[\w-]{1,64}$/.test(name)) : [];
  }

  /** Throws if it is missing or damaged. */
  load(uid: string): Stored {
    const text = readFileSync(join(this.directoryOf(uid), FILE), 'utf8');
    let stored: { checksum?: string; version?: number } | null;
    try {
      stored = JSON.parse(text) as typeof stored;
    } catch {
      // The parser's own message would quote the file, which holds secrets.
      throw new Error('it is not JSON');
    }
    const { checksum, ...record } = stored ?? {};
    if (checksum !== checksumOf(record)) throw new Error('its checksum is wrong');
    if (record.version !== 1) throw new LaterFormat(`it has version ${record.version}, from a later agent`);
    return record as Stored;
  }

  /** Returns once it is on the medium. */
  save(uid: string, record: Stored): void {
    const directory = this.directoryOf(uid);
    const isNew = mkdirSync(directory, { recursive: true, mode: 0o700 }) !== undefined;
    writeDurably(join(directory, FILE), JSON.stringify({ ...record, checksum: checksumOf(record) }));
    if (isNew) flushDirectory(this.#root);
  }

  /** After this no agent will start the pod, though its other files are still there. */
  forget(uid: string): void {
    rmSync(join(this.directoryOf(uid), FILE), { force: true, recursive: true });
  }

  remove(uid: string): void {
    rmSync(this.directoryOf(uid), { recursive: true, force: true });
  }
}
