import { NOT_RUN, DEVICE_ANSWERED } from '../../../protocol/operations.ts';
import { printable } from '../../../protocol/text.ts';
import { LinkError } from '../../../session/errors.ts';
import type { JobEnd } from '../../../session/jobs.ts';
import { get, interpreterOf, set, type Target } from '../../../stock/commands.ts';
import { NotSent, Refused, Unconfirmed, Unsupported } from '../../../stock/errors.ts';
import type { StockHost } from '../../../stock/host.ts';
import type { Checkpoint, Job } from '../../../stock/interpreter.ts';
import type { KnownThing } from '../../../stock/known-thing.ts';
import { abortCause } from '../../../stock/waits.ts';
import { messageOf } from '../../../telemetry/logger.ts';
import { REPLY_SILENCE_MS } from '../../../stock/replies.ts';
import { chooseThing } from './choose-thing.ts';
import { parseCommand, type Command } from './command.ts';
import type { JobRecord, JobRecords } from './job-records.ts';
import { JobStream } from './job-stream.ts';

/** Until the proof. A lamp behind a Zigbee bridge can take most of an hour to update. */
const DEADLINE_MS = { restart: 5 * 60_000, update: 60 * 60_000 };
/** For a device that returns after its deadline, as from a long outage, to show what became of the job. */
const LATE_PROOF_MS = 60_000;
/** A device that has just connected may still be describing itself. */
const DESCRIBING_MS = 5000;

export interface JobSurroundings {
  host: StockHost;
  deviceName: string;
  records: JobRecords;
  /** By `performance.now()`. */
  openedAt: number;
}

/** One pod's command on a stock device. It succeeds only with its proof. */
export class StockJob implements Job {
  readonly stream = new JobStream();
  readonly #sid: number;
  readonly #around: JobSurroundings;
  readonly #stopping = new AbortController();
  #timer: NodeJS.Timeout | undefined;
  #record: JobRecord | undefined;
  /** A later session can go on with it. */
  #isStored = false;
  #isRepeatable = false;

  constructor(sid: number, around: JobSurroundings) {
    this.#sid = sid;
    this.#around = around;
  }

  get signal(): AbortSignal {
    return this.#stopping.signal;
  }

  /** Call this or `resume`, once. Neither rejects. */
  start(words: string[]): Promise<void> {
    return this.#finish(async () => {
      const command = parseCommand(words);
      await this.#run(command, { host: this.#around.host, thing: await this.#thingFor(command) });
    });
  }

  async resume(record: JobRecord): Promise<void> {
    const { dialect, thing, checkpoint, deadline, end, lastLine } = record;
    if (end && lastLine) this.print(lastLine);
    if (end) return this.stream.end(end);
    this.#record = record;
    this.#isStored = true;
    this.#stopAfter(Math.max(deadline - Date.now(), LATE_PROOF_MS));
    await this.#finish(async () => {
      const interpreter = this.#around.host.interpreters.get(dialect);
      if (!interpreter?.resume) throw new Unconfirmed(`the device no longer speaks the dialect ${dialect}`);
      // Its command may have left, whatever happens now.
      await interpreter.resume(thing, checkpoint, this).catch((error: unknown) => {
        throw error instanceof NotSent ? new Unconfirmed(error.message) : error;
      });
    });
  }

  stop(why: string): void {
    this.#stopping.abort(new Error(why));
  }

  print(line: string): void {
    this.stream.print(line);
  }

  async checkpoint(checkpoint: Checkpoint): Promise<void> {
    const { records } = this.#around;
    if (this.signal.aborted && !this.#isStored) throw new NotSent(abortCause(this.signal));
    if (this.stream.isOver) return;
    try {
      this.#record = { ...(this.#record as JobRecord), checkpoint };
      records.set(this.#sid, this.#record);
      await records.flush();
    } catch (error) {
      // A later one is in the memo, and is written when the cluster is back.
      if (!this.#isStored) throw new NotSent(`its start could not be stored: ${messageOf(error)}`);
    }
    this.#isStored = true;
    this.stream.print();
  }

  async #thingFor(command: Command): Promise<KnownThing> {
    const { host, deviceName, openedAt } = this.#around;
    const choose = (): KnownThing => chooseThing(host, deviceName, command);
    const chooseIfAny = (): KnownThing | undefined => {
      try {
        const thing = choose();
        // One that is only remembered may be absent until its birth.
        return thing.absence ? undefined : thing;
      } catch {
        return undefined;
      }
    };
    if (!chooseIfAny() && performance.now() - openedAt < REPLY_SILENCE_MS) {
      const signals = [host.afterSilence(DESCRIBING_MS, this.signal)];
      await host.waits.until(chooseIfAny, signals, (cause) => new NotSent(cause)).catch(() => {});
    }
    if (this.signal.aborted) throw new NotSent(abortCause(this.signal));
    return choose();
  }

  async #run(command: Command, target: Target): Promise<void> {
    const { host, thing } = target;
    const interpreter = interpreterOf(target);
    const lacking = (what: string): Unsupported =>
      new Unsupported(`the dialect ${thing.dialect} has no ${what}`);
    if (command.verb === 'restart' || command.verb === 'update') {
      if (!interpreter[command.verb]) throw lacking(command.verb);
      const ms = DEADLINE_MS[command.verb];
      this.#record = { dialect: thing.dialect, thing: thing.id, deadline: Date.now() + ms, checkpoint: {} };
      this.#stopAfter(ms);
      return command.verb === 'update'
        ? interpreter.update?.(thing.id, command.target, this)
        : interpreter.restart?.(thing.id, this);
    }
    const signal = host.afterSilence(REPLY_SILENCE_MS, this.signal);
    if (command.verb === 'set') {
      await set(target, command.property, command.value, signal);
      this.print(`${command.property}=${command.value}`);
    } else if (command.verb === 'get') {
      this.#isRepeatable = true;
      const values = await get(target, command.properties, signal);
      const isBare = command.properties.length > 0;
      this.print(values.map(([name, text = 'unknown']) => (isBare ? text : `${name}=${text}`)).join('\n'));
    } else {
      if (!interpreter.passThrough) throw lacking(`commands of its own, such as ${command.words[0]}`);
      this.print(await interpreter.passThrough(thing.id, command.words, signal));
    }
  }

  #stopAfter(ms: number): void {
    this.#timer = setTimeout(() => this.stop('its deadline has passed'), ms).unref();
  }

  async #finish(work: () => Promise<void>): Promise<void> {
    const { host, records } = this.#around;
    const end = await work().then(
      (): JobEnd => ({ kind: 'exited', exitCode: 0 }),
      (error: unknown) => this.#endFor(error),
    );
    clearTimeout(this.#timer);
    this.stop('it has ended');
    if (!end) return this.stream.suspend(new LinkError(abortCause(host.closed)));
    if (this.#record && this.#isStored && end.kind !== 'expired')
      records.set(this.#sid, {
        ...this.#record,
        checkpoint: {},
        end,
        lastLine: this.stream.lastLine?.slice(0, 512),
      });
    else records.delete(this.#sid);
    this.stream.end(end);
  }

  /** Undefined if the next session is to go on with it. */
  #endFor(error: unknown): JobEnd | undefined {
    const message = printable(messageOf(error), 512);
    const isCutOff = this.#around.host.closed.aborted;
    if (error instanceof Unsupported) return { kind: 'failed', message };
    if (isCutOff && (error instanceof NotSent || this.#isRepeatable)) return { kind: 'expired', message };
    if (error instanceof NotSent || error instanceof Refused || this.#isRepeatable) {
      const prefix = error instanceof NotSent ? NOT_RUN : error instanceof Refused ? DEVICE_ANSWERED : '';
      this.print(prefix + message);
      return { kind: 'exited', exitCode: 1 };
    }
    return isCutOff && this.#isStored ? undefined : { kind: 'unknown', message };
  }
}
