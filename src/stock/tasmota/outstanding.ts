import { answers, areAlike, commandOf, isStatus, mayRefuse, type Command, type Reply } from './replies.ts';

/** A command whose reply has not come. */
export interface Pending {
  readonly command: Command;
  /** Ours, and it changes nothing. */
  readonly isQuestion?: boolean;
  /** Ours, on a broker that has yet to show us its place among the others'. */
  awaitsEcho?: boolean;
  /** For a backlog, the last of its commands. It is the only one that ends it. */
  readonly last?: Command;
  /** `reply` is its own. Without one, a later command has been answered, so none will come. */
  onEnd?: (reply?: Reply) => void;
  /** A reply that no command is known to have caused, while the device was at this one. */
  onOther?: (reply: Reply) => void;
}

const MAX_PENDING = 32;
/** Questions that every release answers, and that change nothing. */
const BARRIERS = ['Status 7', 'LedState', 'SaveData', 'SerialLog', 'Sleep'].map(commandOf);

/** The commands that a device has been sent, by us or by another host, in the order in which it answers them. */
export class Outstanding {
  #pending: Pending[] = [];

  get isEmpty(): boolean {
    return this.#pending.length === 0;
  }

  /** Whether one may yet act, or be answered in the words of this one. A question that was ignored holds up no other. */
  holdsUp(command: Command): boolean {
    return this.#pending.some(
      (each) => !each.isQuestion || (areAlike(each.command, command) && !isStatus(command)),
    );
  }

  add(pending: Pending): void {
    // A late status is as good as a new one, and one that never comes would take the reply to this.
    if (isStatus(pending.command) && !BARRIERS.includes(pending.command))
      this.#pending = this.#pending.filter(
        (each) => each.onEnd ?? !(each.isQuestion && isStatus(each.command)),
      );
    this.#pending.push(pending);
    this.#trim();
  }

  remove(pending: Pending): void {
    this.#pending = this.#pending.filter((each) => each !== pending);
  }

  /** The broker has passed a command on to the device. */
  observe(command: Command): void {
    const at = this.#pending.findIndex(({ awaitsEcho }) => awaitsEcho);
    const isEcho = (each: Pending): boolean =>
      each.awaitsEcho === true &&
      each.command.name === command.name &&
      each.command.payload === command.payload;
    const ours = this.#pending.find(isEcho);
    if (ours) ours.awaitsEcho = false;
    else this.#pending.splice(at < 0 ? this.#pending.length : at, 0, { command });
    this.#trim();
  }

  /** Gives it to the earliest command that it can answer. */
  settle(reply: Reply): void {
    const at = this.#pending.findIndex(({ command, last }) =>
      last ? answers(last, reply) : answers(command, reply) || mayRefuse(command, reply),
    );
    if (at < 0) return this.#pending.find(({ onOther }) => onOther)?.onOther?.(reply);
    const ended = this.#pending.splice(0, at + 1);
    const answered = ended.pop() as Pending;
    for (const skipped of ended) {
      // A backlog runs on while later commands are answered.
      if (skipped.last && skipped.onEnd) this.#pending.unshift(skipped);
      else skipped.onEnd?.();
    }
    // If that question was lost, the refusal is of a later command, which then gets no reply of its own.
    if (answered.isQuestion && !answered.onEnd && !answers(answered.command, reply))
      this.#pending.find(({ onOther, last }) => onOther && !last)?.onOther?.(reply);
    answered.onEnd?.(reply);
  }

  /**
   * A question whose reply can be taken for no other, so that it shows the device to be past all that came before.
   * `besides` is the text of what is about to be sent.
   */
  barrier(besides = ''): Command | undefined {
    const texts = this.#pending.map(({ command }) => `${command.name} ${command.payload}`);
    const used = [besides, ...texts].join(' ').toLowerCase();
    return BARRIERS.find(({ name }) => !used.includes(name.toLowerCase()));
  }

  /** All of them, or all but the one of ours that has yet to leave. */
  forget(keepsOurs: boolean): void {
    this.#pending = this.#pending.filter(({ onEnd }) => keepsOurs && onEnd);
  }

  /** Returns false if there was none. */
  forgetOldest(): boolean {
    return this.#pending.shift() !== undefined;
  }

  #trim(): void {
    const oldest = this.#pending.find(({ onEnd }) => !onEnd);
    if (oldest && this.#pending.length > MAX_PENDING) this.remove(oldest);
  }
}
