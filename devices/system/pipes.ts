import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, fchmodSync, fstatSync, openSync, readSync } from 'node:fs';

const DESCRIPTORS = [3, 4, 5, 6, 7, 8, 9];
/** A shell makes a pipe for each here-document, and /proc lets us open both of its ends. */
const HOLD_PIPES = `exec ${DESCRIPTORS.map((fd) => `${fd}<<E`).join(' ')}\n${'\nE\n'.repeat(DESCRIPTORS.length)}echo; read _`;

/** Both ends, as descriptors. */
export interface Pipe {
  /** Non-blocking, unless it is for another child. */
  ours: number;
  /** Close it once the child has started. */
  theirs: number;
}

/**
 * Real pipes for a child's standard streams. Node's own are sockets, on which `echo > /dev/stderr`
 * and `cat /dev/stdin` fail. A few are kept in stock, so that a command does not wait for them.
 */
export class Pipes {
  readonly #stock: number[] = [];
  #refilling: Promise<void> | undefined;
  #isPossible = process.platform === 'linux';

  /** Undefined where they cannot be had. */
  async take(childWill: 'read' | 'write', { blocking = false } = {}): Promise<Pipe | undefined> {
    while (this.#isPossible && this.#stock.length === 0) await this.#refill();
    const spare = this.#stock.pop();
    if (spare === undefined) return undefined;
    const { O_RDONLY, O_WRONLY, O_NONBLOCK } = constants;
    const writable = childWill === 'read';
    try {
      const theirs = openSync(`/proc/self/fd/${spare}`, writable ? O_RDONLY : O_WRONLY);
      return {
        theirs,
        ours: openSync(
          `/proc/self/fd/${spare}`,
          (blocking ? 0 : O_NONBLOCK) | (writable ? O_WRONLY : O_RDONLY),
        ),
      };
    } finally {
      closeSync(spare);
    }
  }

  /** Call when a command has ended, where the time is not missed. */
  restock(): void {
    if (this.#isPossible && this.#stock.length < 3) void this.#refill();
  }

  /** For an agent that hands over to another in the same process. */
  async close(): Promise<void> {
    this.#isPossible = false;
    await this.#refilling;
    for (const spare of this.#stock.splice(0)) closeSync(spare);
  }

  #refill(): Promise<void> {
    this.#refilling ??= this.#make()
      .catch(() => void (this.#isPossible = false))
      .finally(() => (this.#refilling = undefined));
    return this.#refilling;
  }

  async #make(): Promise<void> {
    const shell = spawn('/bin/sh', ['-c', HOLD_PIPES], { stdio: ['pipe', 'pipe', 'ignore'], env: {} });
    try {
      await Promise.race([once(shell.stdout, 'data'), once(shell, 'close')]);
      for (const fd of DESCRIPTORS) {
        const spare = openSync(`/proc/${shell.pid}/fd/${fd}`, constants.O_RDONLY | constants.O_NONBLOCK);
        // Some shells use temporary files instead.
        if (!fstatSync(spare).isFIFO()) throw new Error('not a pipe');
        readSync(spare, Buffer.alloc(8));
        // A child that runs as another user must be able to reopen it.
        fchmodSync(spare, 0o666);
        this.#stock.push(spare);
      }
    } finally {
      shell.stdin?.destroy();
    }
  }
}
