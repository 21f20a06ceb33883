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
/** In a row, on one connection. */
const MAX_FAILURES = 3;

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
  #failures = 0;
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
    this.#failures = 0;
  }

  /** Called at each sign of life, so a question that got no answer is repeated only once the device is heard again. */
  proceed(): void {
    if (this.#wanted.size === 0 || this.#isRunning || this.#failures >= MAX_FAILURES) return;
    this.#isRunning = true;
    void this.#run();
  }

  #next(): Subject | undefined {
    return SUBJECTS.find((subject) => this.#wanted.has(subject) && this.#listener.mayAsk(subject));
  }

  async #run(): Promise<void> {
    // What came in the same packet may make a question needless.
    await Promise.resolve();
    let subject = this.#next();
    while (subject && (await this.#ask(subject))) subject = this.#next();
    this.#isRunning = false;
    if (!this.#context.closed.aborted) this.#listener.paused();
  }

  /** Returns whether to go on. */
  async #ask(subject: Subject): Promise<boolean> {
    const connection = this.#connection;
    this.#wanted.delete(subject);
    try {
      await this.#queue.ask(commandOf(QUESTIONS[subject]), this.#context.afterSilence(SILENCE_MS));
    } catch (error) {
      if (!(error instanceof Refused)) {
        this.#wanted.add(subject);
        if (connection === this.#connection) this.#failures++;
        return connection !== this.#connection;
      }
      this.#listener.refused(subject);
    }
    this.#failures = 0;
    return true;
  }
}
