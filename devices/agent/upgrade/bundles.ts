import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join } from 'node:path';
import { writeDurably } from '../durable-file.ts';

const RECORD = 'bundles.json';

/** `<state>/bundles/bundles.json`. Bundles are named by their SHA-256. */
interface Stored {
  version: 1;
  /** The one that is started, and that hands over to `current`. */
  installed?: string;
  current?: string;
  rollback?: Rollback;
}

export interface Rollback {
  attempt: string;
  reason: string;
}

export const checksumOf = (bytes: Uint8Array): string => createHash('sha256').update(bytes).digest('hex');

/** The agents that upgrades have brought. The installed file is never touched, so it can always take over again. */
export class Bundles {
  readonly #directory: string;
  readonly #ownFile: string;
  #own: string | undefined;

  constructor(stateDirectory: string, ownFile: string) {
    this.#directory = join(stateDirectory, 'bundles');
    this.#ownFile = ownFile;
  }

  /** The checksum of the one that runs. */
  get own(): string {
    return (this.#own ??= checksumOf(readFileSync(this.#ownFile)));
  }

  get rollback(): Rollback | undefined {
    return this.#read().rollback;
  }

  /** The file that should run in this one's place. An owner who installs another has the last word. */
  successor(): string | undefined {
    const { installed, current } = this.#read();
    if (!current || current === this.own || installed !== this.own) return undefined;
    const file = this.fileOf(current);
    this.#linkModules();
    return existsSync(file) && checksumOf(readFileSync(file)) === current ? file : undefined;
  }

  /** From its next start the installed file runs, whichever that is. */
  forget(): void {
    rmSync(join(this.#directory, RECORD), { force: true });
  }

  fileOf(checksum: string): string {
    return join(this.#directory, `${checksum}.mjs`);
  }

  store(bytes: Uint8Array): void {
    mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    this.#keepOnly(this.#read().current);
    writeDurably(this.fileOf(checksumOf(bytes)), bytes);
    this.#linkModules();
  }

  adopt(checksum: string): void {
    const isInstalled = basename(this.#ownFile) !== `${this.own}.mjs`;
    this.#write({
      version: 1,
      installed: isInstalled ? this.own : this.#read().installed,
      current: checksum,
    });
    this.#keepOnly(checksum);
  }

  reject(rollback: Rollback): void {
    const stored = this.#read();
    this.#keepOnly(stored.current);
    this.#write({ ...stored, rollback });
  }

  /** A bundle looks for the optional serialport beside itself. */
  #linkModules(): void {
    try {
      const found = createRequire(this.#ownFile).resolve('serialport');
      symlinkSync(found.replace(/(.*\/node_modules)\/.*/, '$1'), join(this.#directory, 'node_modules'));
    } catch {
      // It is not installed, or the link is there already.
    }
  }

  #keepOnly(checksum: string | undefined): void {
    for (const name of readdirSync(this.#directory))
      if (name.includes('.mjs') && name !== `${checksum}.mjs`)
        rmSync(join(this.#directory, name), { force: true });
  }

  #read(): Stored {
    try {
      const stored = JSON.parse(readFileSync(join(this.#directory, RECORD), 'utf8')) as Stored;
      if (stored.version === 1) return stored;
    } catch {
      // Then the installed agent runs.
    }
    return { version: 1 };
  }

  #write(stored: Stored): void {
    writeDurably(join(this.#directory, RECORD), JSON.stringify(stored));
  }
}
