import { PassThrough, type Readable } from 'node:stream';
import type { CommandStreams } from '../../../kubelet/backend.ts';
import type { JobRequest } from '../../../session/jobs.ts';
import { SilenceTimer, type Watchable } from '../channel/silence-timer.ts';

export const NO_OWN_LOG = 'the device keeps no log of its own; arhat needs a log file with "kubeLog: true"';

/** arhat can strand a chunk, or lose the end of input, until more input shakes it loose. */
export const NUDGE_MS = { first: 100, max: 60_000 };
/** arhat applies terminal sizes that come close together in any order, so it gets the last one again. */
export const RESIZE_REPEAT_MS = 200;
const QUIET_MS = 5000;

/** arhat names the signal only in words. These are Linux's signals 1 to 15. */
const GO_SIGNAL_NAMES = [
  'hangup',
  'interrupt',
  'quit',
  'illegal instruction',
  'trace/breakpoint trap',
  'aborted',
  'bus error',
  'floating point exception',
  'killed',
  'user defined signal 1',
  'segmentation fault',
  'user defined signal 2',
  'broken pipe',
  'alarm clock',
  'terminated',
];
const SIGKILL = 9;

export function signalNamedIn(message: string): number {
  return GO_SIGNAL_NAMES.findIndex((name) => message.startsWith(`signal: ${name}`)) + 1 || SIGKILL;
}

/** arhat loses all output of a terminal that has no input, so a command gets input that never comes... */
export function inputOf({ stdin, tty }: CommandStreams): Readable | undefined {
  return stdin ?? (tty ? new PassThrough() : undefined);
}

/** ...and a job gets no terminal. */
export function hasTerminal({ stdin, tty }: JobRequest): boolean {
  return tty && stdin;
}

/** The end of a connection's input closes both directions on arhat, so it waits until the output has gone quiet. */
export class DeferredHalfClose {
  /** arhat reports the ordinary close that follows as an error. */
  hasClosed = false;
  readonly #link: Watchable;
  #quiet: SilenceTimer | undefined;

  constructor(link: Watchable) {
    this.#link = link;
  }

  whenQuiet(endInput: () => void): void {
    this.#quiet = new SilenceTimer(this.#link, QUIET_MS, () => {
      this.hasClosed = true;
      endInput();
    });
  }

  noteOutput(): void {
    if (!this.hasClosed) this.#quiet?.refresh();
  }

  stop(): void {
    this.#quiet?.stop();
  }
}
