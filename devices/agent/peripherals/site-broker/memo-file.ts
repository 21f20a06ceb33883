import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { TokenBucket } from '../../../../src/protocol/token-bucket.ts';
import { Memos } from '../../../../src/stock/memo.ts';
import type { DeviceLog } from '../../../client/device.ts';
import { writeDurably } from '../../../state/durable-file.ts';

/** For the rest of a burst of descriptions. */
const DELAY_MS = 2000;
/** A device that never stops describing itself must not wear the flash. */
const WRITES = { burst: 8, perSecond: 1 / 900 };

/** `<state>/site-brokers/<hash of the Peripheral's name>.json.gz` */
interface Stored {
  version: 1;
  /** The broker that they are of. */
  target: string;
  memos: [key: string, text: string][];
}

export interface MemoFileOptions {
  stateDirectory: string;
  log: DeviceLog;
}

/** None if the file is missing or damaged: most descriptions are retained, or repeated. */
function load(path: string, target: string): Stored['memos'] {
  try {
    const stored = JSON.parse(gunzipSync(readFileSync(path)).toString()) as Stored;
    const isSound = stored.memos.every(([key, text]) => typeof key === 'string' && typeof text === 'string');
    return stored.version === 1 && stored.target === target && isSound ? stored.memos : [];
  } catch {
    return [];
  }
}

/** What the devices on one broker have said of themselves, which some say only once. */
export class MemoFile {
  readonly memos: Memos;
  readonly target: string;
  readonly #path: string;
  readonly #log: DeviceLog;
  readonly #writes = new TokenBucket(WRITES);
  #timer: NodeJS.Timeout | undefined;

  constructor(name: string, target: string, { stateDirectory, log }: MemoFileOptions) {
    const hash = createHash('sha256').update(name).digest('hex').slice(0, 16);
    this.target = target;
    this.#path = join(stateDirectory, 'site-brokers', `${hash}.json.gz`);
    this.#log = log;
    this.memos = new Memos(load(this.#path, target), () => {
      this.#timer ??= setTimeout(() => this.flush(), DELAY_MS + this.#writes.spend()).unref();
    });
  }

  /** Writes what has changed, if anything has. */
  flush(): void {
    if (!this.#timer) return;
    const stored: Stored = { version: 1, target: this.target, memos: [...this.memos.entries] };
    this.#onDisk(() => {
      mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
      writeDurably(this.#path, gzipSync(JSON.stringify(stored)));
    });
  }

  remove(): void {
    this.#onDisk(() => rmSync(this.#path, { force: true }));
  }

  #onDisk(change: () => void): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    try {
      change();
    } catch (error) {
      this.#log.warn("the descriptions on a site's broker were not stored", {
        error: (error as Error).message,
      });
    }
  }
}
