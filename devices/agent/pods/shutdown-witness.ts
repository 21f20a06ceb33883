import { rmSync } from 'node:fs';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { startHelper, type Helper } from '../../system/helper.ts';

/**
 * Nobody has a reason to signal this shell alone, so a SIGTERM means that every process is getting one, and it
 * notes that in the file $2. Once the agent is gone it stays for as long as the file $1 has its number.
 * It closes its output when it is ready.
 */
const WITNESS = `umask 077; trap '' HUP; trap 'echo >"$2"; exit' TERM
echo $$ >"$1"; exec >/dev/null
read -r line
while read -r pid <"$1" && [ "$pid" = $$ ]; do sleep 10 & wait; done`;

/** A small process that notes the end of the machine, also when the agent has gone before it. */
export class ShutdownWitness {
  readonly #pidFile: string;
  readonly #noteFile: string;
  #helper: Promise<Helper | void> | undefined;

  constructor(pidFile: string, noteFile: string) {
    this.#pidFile = pidFile;
    this.#noteFile = noteFile;
  }

  get isPosted(): boolean {
    return this.#helper !== undefined;
  }

  /** Resolves once it would note a signal, or has failed to start. Safe to repeat. */
  async post(): Promise<void> {
    const args = ['-c', WITNESS, 'motelet-witness', this.#pidFile, this.#noteFile];
    const onGone = (): void => (this.#helper = undefined);
    this.#helper ??= startHelper(args, ['pipe', 'pipe', 'ignore']).then(async (helper) => {
      (helper.child.stdin as Socket).on('error', () => {}).unref();
      void helper.exited.then(onGone);
      await text(helper.child.stdout as Readable).catch(() => {});
      return helper;
    }, onGone);
    await this.#helper;
  }

  /** Has it end when it is next left alone, or soon if it is that of an earlier agent. */
  dismiss(): void {
    rmSync(this.#pidFile, { force: true });
  }

  async leave(): Promise<void> {
    (await this.#helper)?.child.stdin?.destroy();
  }
}
