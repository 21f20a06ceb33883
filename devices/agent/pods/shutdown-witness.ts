import { rmSync } from 'node:fs';
import type { Socket } from 'node:net';
import { startHelper, type Helper } from '../../system/helper.ts';

/**
 * Nobody has a reason to signal this shell alone, so a SIGTERM means that every process is getting one, and it
 * notes that in the file $2. Once the agent is gone it stays for as long as the file $1 has its number.
 */
const WITNESS = `umask 077; trap '' HUP; trap 'echo >"$2"; exit' TERM
echo $$ >"$1"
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

  post(): void {
    const args = ['-c', WITNESS, 'motelet-witness', this.#pidFile, this.#noteFile];
    const onGone = (): void => (this.#helper = undefined);
    this.#helper = startHelper(args, ['pipe', 'ignore', 'ignore']).then((helper) => {
      (helper.child.stdin as Socket).on('error', () => {}).unref();
      void helper.exited.then(onGone);
      return helper;
    }, onGone);
  }

  /** Has it end when it is next left alone, or soon if it is that of an earlier agent. */
  dismiss(): void {
    rmSync(this.#pidFile, { force: true });
  }

  async leave(): Promise<void> {
    (await this.#helper)?.child.stdin?.destroy();
  }
}
