import { createHash, randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join } from 'node:path';
import { writeDurably } from '../../state/durable-file.ts';
import { bootId } from '../../system/system-info.ts';
import { upgradesIn, withPass, withStart, type Rollback, type Stored } from './succession.ts';

const RECORD = 'bundles.json';
const DEFAULT_TRIAL_MS = 120_000;

/** One start of an agent on a device that has been upgraded. */
export interface Start {
  id: string;
  checksum: string;
  file: string;
  isInstalled: boolean;
  /** An agent that makes no progress for this long hangs. */
  hangMs: number;
  isRecorded: boolean;
  /** Why it is not the newest agent. */
  rollback?: Rollback;
  record: Stored;
}

interface FailedStart {
  start: Start;
  reason: string;
}

export const checksumOf = (bytes: Uint8Array): string => createHash('sha256').update(bytes).digest('hex');

function holds(file: string, checksum: string | undefined): boolean {
  try {
    return checksumOf(readFileSync(file)) === checksum;
  } catch {
    return false;
  }
}

/** The agents that upgrades have brought. The installed file is never touched, so it can always take over again. */
export class Bundles {
  readonly stateDirectory: string;
  readonly #directory: string;
  readonly #ownFile: string;
  #own: string | undefined;
  /** What a full or read-only disk would not take. */
  #unwritten: Stored | undefined;

  constructor(stateDirectory: string, ownFile: string) {
    this.stateDirectory = stateDirectory;
    this.#directory = join(stateDirectory, 'bundles');
    this.#ownFile = ownFile;
  }

  /** The checksum of the one that runs. */
  get own(): string {
    return (this.#own ??= checksumOf(readFileSync(this.#ownFile)));
  }

  get isInstalled(): boolean {
    return basename(this.#ownFile) !== `${this.own}.mjs`;
  }

  get rollback(): Rollback | undefined {
    return this.#read().rollback;
  }

  /** An owner who installs another agent has the last word. */
  get hasUpgrades(): boolean {
    const stored = this.#read();
    return upgradesIn(stored).length > 0 && (!this.isInstalled || stored.installed === this.own);
  }

  /** The watchdog leaves this file. */
  get hangMark(): string {
    return join(this.#directory, 'hung');
  }

  /** It is the program that was started, or the bundle that `motelet agent` loads. */
  installedFile(): string | undefined {
    if (this.isInstalled) return this.#ownFile;
    const program = realpathSync(process.argv[1] ?? this.#ownFile);
    const { installed } = this.#read();
    return [program, join(program, '../../../motelet-agent.mjs')].find((file) => holds(file, installed));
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
    this.#keepOnly(upgradesIn(this.#read()));
    writeDurably(this.fileOf(checksumOf(bytes)), bytes);
    this.#linkModules();
  }

  adopt({ checksum, attempt, trialMs }: { checksum: string; attempt: string; trialMs: number }): void {
    const upgrades = [...new Set(this.isInstalled ? [checksum] : [checksum, this.own])];
    const installed = this.isInstalled ? this.own : this.#read().installed;
    this.#write({ version: 1, installed, current: checksum, upgrades, attempt, trialMs });
    this.#keepOnly(upgrades);
  }

  reject(rollback: Rollback): void {
    const stored = this.#read();
    this.#keepOnly(upgradesIn(stored));
    this.#write({ ...stored, rollback });
  }

  /** Chooses the agent to run, and records that it is being started. `failed` is one that has just proved useless. */
  beginStart(failed?: FailedStart): Start {
    const id = randomUUID();
    const record = withStart(this.#afterLastStart(failed), { id, bootId: bootId() });
    const { current, installed = '', trialMs = DEFAULT_TRIAL_MS } = record;
    const file = current ? this.fileOf(current) : this.installedFile();
    const start = {
      id,
      checksum: current ?? installed,
      file: file ?? '',
      isInstalled: !current,
      hangMs: trialMs,
      isRecorded: this.#tryWrite(record),
      rollback: current === record.upgrades?.[0] ? undefined : record.rollback,
      record,
    };
    if (!file) throw new Error('the upgraded agent keeps failing; start it again to run the installed one');
    this.#linkModules();
    return !current || holds(file, current)
      ? start
      : this.beginStart({ start, reason: 'its file was damaged' });
  }

  /** Does nothing if an upgrade or another start has come since. */
  endStart({ id }: Start, outcome: 'passed' | 'stopped' | { failure: string }): void {
    const stored = this.#read();
    if (stored.start?.id !== id) return;
    if (outcome === 'passed') this.#tryWrite(withPass(stored));
    else
      this.#tryWrite({
        ...stored,
        start: outcome === 'stopped' ? undefined : { ...stored.start, ...outcome },
      });
  }

  #afterLastStart(failed: FailedStart | undefined): Stored {
    const stored = failed?.start.record ?? this.#read();
    const failure = failed?.reason ?? (existsSync(this.hangMark) ? 'it hung' : undefined);
    return stored.start && failure
      ? { ...stored, start: { ...stored.start, failure, isHopeless: true } }
      : stored;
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

  #keepOnly(checksums: string[]): void {
    for (const name of readdirSync(this.#directory))
      if (name.includes('.mjs') && !checksums.includes(basename(name, '.mjs')))
        rmSync(join(this.#directory, name), { force: true });
  }

  #read(): Stored {
    if (this.#unwritten) return this.#unwritten;
    try {
      const stored = JSON.parse(readFileSync(join(this.#directory, RECORD), 'utf8')) as Stored;
      if (stored.version === 1) return stored;
    } catch {
      // Then the installed agent runs.
    }
    return { version: 1 };
  }

  #tryWrite(stored: Stored): boolean {
    try {
      this.#write(stored);
      return true;
    } catch {
      this.#unwritten = stored;
      return false;
    }
  }

  #write(stored: Stored): void {
    rmSync(this.hangMark, { force: true });
    writeDurably(join(this.#directory, RECORD), JSON.stringify(stored));
    this.#unwritten = undefined;
  }
}
