import { printable } from '../protocol/text.ts';
import { isTopicName } from '../protocol/topic-filter.ts';
import type { StockDialectName } from '../resources/stock-dialects.ts';
import { NotSent, Unconfirmed, Unsupported } from './errors.ts';
import type { StockHost } from './host.ts';
import type { InterpreterContext, Memo } from './interpreter.ts';
import type { StockMessage } from './message.ts';
import type { ThingDescription, Value } from './thing.ts';

/** What one interpreter sees of its host. */
export class HostContext implements InterpreterContext {
  readonly memo: Memo;
  readonly #host: StockHost;
  readonly #dialect: StockDialectName;

  constructor(host: StockHost, dialect: StockDialectName) {
    this.#host = host;
    this.#dialect = dialect;
    this.memo = host.memos.of(dialect);
  }

  get isShared(): boolean {
    return this.#host.link.isShared;
  }

  get closed(): AbortSignal {
    return this.#host.closed;
  }

  describe(id: string, description: ThingDescription): void {
    const { things, listener } = this.#host;
    listener.thingChanged(things.describe(this.#dialect, id, description), 'description');
  }

  remove(id: string): void {
    const { things, listener } = this.#host;
    const thing = things.get(this.#dialect, id);
    if (!thing) return;
    things.remove(thing);
    listener.thingChanged(thing, 'removed');
  }

  report(id: string, property: string, value: Value, from = this.#host.current): void {
    const { things, listener, count } = this.#host;
    const thing = things.get(this.#dialect, id);
    const change = thing?.report(property, value, from?.isRetained ? 0 : count);
    if (thing && change) listener.thingChanged(thing, change);
  }

  setAvailable(id: string, isAvailable: boolean, why = 'it is offline'): void {
    const thing = this.#host.things.get(this.#dialect, id);
    const absence = isAvailable ? undefined : printable(why, 200);
    if (!thing || thing.absence === absence) return;
    thing.absence = absence;
    this.#host.listener.thingChanged(thing, 'state');
  }

  reconnected(id: string): void {
    // The gateway sees connections itself.
    const thing = this.isShared ? this.#host.things.get(this.#dialect, id) : undefined;
    if (!thing) return;
    thing.reconnected();
    this.#host.listener.thingChanged(thing, 'state');
  }

  setProblem(id: string | undefined, subject: string, problem?: string): void {
    const thing = id === undefined ? undefined : this.#host.things.get(this.#dialect, id);
    if (!thing || problem === undefined) this.#host.setProblem(subject, problem);
    if (thing?.problems.set(subject, problem)) this.#host.listener.thingChanged(thing, 'state');
  }

  listen(filter: string): void {
    this.#host.link.listen(filter);
  }

  lastOn(topic: string): StockMessage | undefined {
    const { unclaimed, link, listener } = this.#host;
    const message = unclaimed.get(topic) ?? link.retained(topic);
    if (message && this.#dialect !== 'plain') listener.claimed?.(topic);
    return message;
  }

  async send(topic: string, payload: string | Uint8Array, signal: AbortSignal): Promise<void> {
    const { link, waits, closed } = this.#host;
    const shown = printable(topic, 200);
    if (!isTopicName(topic)) throw new Unsupported(`"${shown}" is no topic that can be published to`);
    const leave = (): boolean => {
      if (!link.reaches(topic)) return false;
      link.publish(topic, Buffer.from(payload), false);
      return true;
    };
    await waits.until(
      leave,
      [signal, closed],
      (cause) => new NotSent(`nothing listens to ${shown}: ${cause}`),
    );
  }

  announce(topic: string, payload: string | Uint8Array, { retain = false } = {}): void {
    if (isTopicName(topic) && !this.closed.aborted)
      this.#host.link.publish(topic, Buffer.from(payload), retain);
  }

  until<T>(what: string, check: () => T | undefined | false, signal: AbortSignal): Promise<T> {
    const failure = (cause: string): Error => new Unconfirmed(`${what} did not come: ${cause}`);
    return this.#host.waits.until(check, [signal, this.closed], failure);
  }

  afterSilence(ms: number, signal?: AbortSignal): AbortSignal {
    return this.#host.afterSilence(ms, signal);
  }

  requestSleep(allow: () => void): void {
    this.#host.listener.requestSleep?.(allow);
  }
}
