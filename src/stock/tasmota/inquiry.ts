import { Refused } from '../errors.ts';
import type { InterpreterContext } from '../interpreter.ts';
import type { CommandQueue } from './command-queue.ts';
import { commandOf } from './replies.ts';

/** In the order of asking, by the fact that each gives. `Status 0` would cost three times as much as all of them. */
const QUESTIONS = {
  mac: 'Status 5',
  state: 'Status 11',
  offText: 'StateText1',
  onText: 'StateText2',
  sensors: 'Status 10',
  version: 'Status 2',
  sleepSeconds: 'DeepSleepTime',
  name: 'Status',
  model: 'Module',
};

export type Subject = keyof typeof QUESTIONS;

const SUBJECTS = Object.keys(QUESTIONS) as Subject[];
const SILENCE_MS = 10_000;
/** Of one question, on one connection. */
const MAX_TRIES = 2;

export interface InquiryListener {
  mayAsk(subject: Subject): boolean;
  /** The firmware lacks that command. */
  refused(subject: Subject): void;
  /** It has no more to ask, or has had no answer. */
  paused(): void;
}

/** Asks a device for what is missing, unless the device tells first. The answers are read like any other message. */
export class Inquiry {
  readonly #wanted = new Set<Subject>();
  readonly #context: InterpreterContext;
  readonly #queue: CommandQueue;
  readonly #listener: InquiryListener;
  #isRunning = false;
  #failures: Map<Subject, number> | undefined;
  #connection = 0;

  constructor(context: InterpreterContext, queue: CommandQueue, listener: InquiryListener) {
    this.#context = context;
    this.#queue = queue;
    this.#listener = listener;
  }

  want(...subjects: Subject[]): void {
    for (const subject of subjects) this.#wanted.add(subject);
  }

  told(subject: string): void {
    this.#wanted.delete(subject as Subject);
  }

  reconnected(): void {
    this.#connection++;
    this.#failures = undefined;
  }

  /** Called at each sign of life, so a question that got no answer is repeated only once the device is heard again. */
  proceed(): void {
    if (this.#wanted.size === 0 || this.#isRunning || !this.#next(MAX_TRIES)) return;
    this.#isRunning = true;
    void this.#run();
  }

  /** One that is ignored holds up none of the others. */
  #next(tries: number): Subject | undefined {
    const failuresOf = (subject: Subject): number => this.#failures?.get(subject) ?? 0;
    return SUBJECTS.filter(
      (subject) => this.#wanted.has(subject) && failuresOf(subject) < tries && this.#listener.mayAsk(subject),
    ).sort((one, other) => failuresOf(one) - failuresOf(other))[0];
  }

  async #run(): Promise<void> {
    // What came in the same packet may make a question needless.
    await Promise.resolve();
    let subject = this.#next(MAX_TRIES);
    while (subject && !this.#context.closed.aborted) {
      const isAnswered = await this.#ask(subject);
      if (!isAnswered && !this.#context.closed.aborted) this.#listener.paused();
      subject = this.#next(isAnswered ? MAX_TRIES : 1);
    }
    this.#isRunning = false;
    if (!this.#context.closed.aborted) this.#listener.paused();
  }

  /** Returns whether it was answered. */
  async #ask(subject: Subject): Promise<boolean> {
    const connection = this.#connection;
    const silence = this.#context.afterSilence(SILENCE_MS);
    this.#wanted.delete(subject);
    try {
      if (await this.#queue.inquire(commandOf(QUESTIONS[subject]), silence)) return true;
    } catch (error) {
      if (error instanceof Refused) {
        this.#listener.refused(subject);
        return true;
      }
    }
    this.#wanted.add(subject);
    this.#failures ??= new Map();
    if (connection === this.#connection) this.#failures.set(subject, (this.#failures.get(subject) ?? 0) + 1);
    return false;
  }
}
