import type { Logger } from '../telemetry/logger.ts';

const CHECK_MS = 10_000;
/** A restore brings an old leader's Lease back, so the next term may begin a little after it. */
const RECENT_MS = 120_000;

/** A running watch, as the detector sees it. */
export interface RestoreSubject {
  log: Logger;
  /** The highest resourceVersion that it has been told of since its last list. */
  highestVersion(): bigint;
  /** Asks the API server for the present one. */
  latestVersion(): Promise<bigint>;
  /** Resolves once it has listed again, or has stopped. */
  listAgain(): Promise<void>;
}

/**
 * Notices that etcd has been restored from a backup, and has all of one client's watches list again. The API server
 * does not tell: a watch from a version that it has yet to reach only waits.
 */
export class RestoreDetector {
  readonly #subjects = new Set<RestoreSubject>();
  readonly #listeners = new Set<() => void>();
  readonly #checkMs: number;
  #timer: NodeJS.Timeout | undefined;
  #last: { subject: RestoreSubject; version: bigint } | undefined;
  #recoveredAt = -Infinity;
  #isChecking = false;
  #isRecovering = false;

  constructor(checkMs = CHECK_MS) {
    this.#checkMs = checkMs;
  }

  /** Some watch still holds objects from before a restore. */
  get isRecovering(): boolean {
    return this.#isRecovering;
  }

  /** Calls the listener each time the watches have caught up with a restore, and at once if they just have. */
  onRecovered(listener: () => void, signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#listeners.add(listener);
    signal.addEventListener('abort', () => this.#listeners.delete(listener));
    if (performance.now() - this.#recoveredAt < RECENT_MS) listener();
  }

  add(subject: RestoreSubject): void {
    this.#subjects.add(subject);
    this.#timer ??= setInterval(() => void this.#check(), this.#checkMs).unref();
  }

  delete(subject: RestoreSubject): void {
    this.#subjects.delete(subject);
    if (this.#subjects.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  /** `known` must have been seen before `present` was asked for. */
  compare(subject: RestoreSubject, known: bigint, present: bigint): void {
    if (present < known) this.noteRestore(subject);
  }

  noteRestore({ log }: RestoreSubject): void {
    if (this.#isRecovering) return;
    log.warn('the cluster has gone back in time, as after a restore of etcd; listing everything again');
    this.#isRecovering = true;
    void Promise.all([...this.#subjects].map((subject) => subject.listAgain())).then(() => {
      this.#last = undefined;
      this.#isRecovering = false;
      this.#recoveredAt = performance.now();
      for (const listener of this.#listeners) listener();
    });
  }

  /** One request serves all watches, since their kinds share etcd's one revision. */
  async #check(): Promise<void> {
    const [subject] = this.#subjects;
    if (!subject || this.#isChecking || this.#isRecovering) return;
    this.#isChecking = true;
    const seen = subject.highestVersion();
    const asked = this.#last?.subject === subject ? this.#last.version : 0n;
    try {
      const version = await subject.latestVersion();
      this.#last = { subject, version };
      this.compare(subject, asked > seen ? asked : seen, version);
    } catch {
      // The watches meet the same trouble, and report it.
    }
    this.#isChecking = false;
  }
}
