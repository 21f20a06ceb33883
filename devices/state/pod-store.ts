import { existsSync, fstatSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { shortHash } from '../../src/protocol/pod-hashes.ts';
import { flushDirectory, writeDurably } from './durable-file.ts';

const FILE = 'pod.json';

export class LaterFormat extends Error {}

const checksumOf = (record: object): string => shortHash(Buffer.from(JSON.stringify(record)));

/**
 * When the file that holds a record was made, which no copy of it keeps. It names the record,
 * since an agent that does not know the field carries it into the next.
 */
interface Origin {
  of: string;
  birthNs: string;
}

/** Without statx, as before Linux 4.11, Node.js gives the time of a file's last change for its birth. /proc has no birth. */
const areBirthTimesMadeUp = (): boolean => statSync('/proc').birthtimeMs !== 0;

/** The pods' records on disk, a directory for each. A power cut leaves the old record or the new one. */
export class PodStore<Stored extends { version: 1 }> {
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
    return this.#read(uid).record;
  }

  /** Whether the file is another than was saved. A disk image, or a file system with no birth times, hides that. */
  isCopy(uid: string): boolean {
    const { record, origin } = this.#read(uid);
    const { birthtimeNs } = statSync(join(this.directoryOf(uid), FILE), { bigint: true });
    return (
      origin?.of === checksumOf(record) && origin.birthNs !== String(birthtimeNs) && !areBirthTimesMadeUp()
    );
  }

  #read(uid: string): { record: Stored; origin: Origin | undefined } {
    const text = readFileSync(join(this.directoryOf(uid), FILE), 'utf8');
    let stored: { checksum?: string; version?: number; origin?: Origin } | null;
    try {
      stored = JSON.parse(text) as typeof stored;
    } catch {
      // The parser's own message would quote the file, which holds secrets.
      throw new Error('it is not JSON');
    }
    const { checksum, ...checked } = stored ?? {};
    if (checksum !== checksumOf(checked)) throw new Error('its checksum is wrong');
    const { origin, ...record } = checked;
    if (record.version !== 1) throw new LaterFormat(`it has version ${record.version}, from a later agent`);
    return { record: record as Stored, origin };
  }

  /** Returns once it is on the medium. */
  save(uid: string, record: Stored): void {
    const directory = this.directoryOf(uid);
    const isNew = mkdirSync(directory, { recursive: true, mode: 0o700 }) !== undefined;
    writeDurably(join(directory, FILE), (file) => {
      const birthNs = String(fstatSync(file, { bigint: true }).birthtimeNs);
      const checked = { ...record, origin: { of: checksumOf(record), birthNs } };
      return JSON.stringify({ ...checked, checksum: checksumOf(checked) });
    });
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
