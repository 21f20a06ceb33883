import { isAlike, MAX_MESSAGE_LENGTH } from '../../protocol/readings.ts';
import { printableAbridged } from '../../protocol/text.ts';
import { TokenBucket } from '../../protocol/token-bucket.ts';
import { isStockDialect, STOCK_DIALECT_NAMES } from '../../resources/stock-dialects.ts';
import type { PeripheralReport, PeripheralSpec } from '../../session/peripherals.ts';
import type { Target } from '../../stock/commands.ts';
import { desiredIn, DesiredValues } from '../../stock/desired-values.ts';
import { DueTimer } from '../../stock/due-timer.ts';
import type { StockHost, ThingChange } from '../../stock/host.ts';
import { shownValue, type KnownThing } from '../../stock/known-thing.ts';

/** For the rest of what a device says at once, so that it costs one write. */
const URGENT_MS = 50;
/** After so many reports in a row, values that never rest are reported at every second interval. */
const RESTLESS_AFTER = 6;

/** Joins one Peripheral to its thing: desired values down, and reports up at its interval. */
export class Binding {
  readonly name: string;
  readonly desiredValues = new DesiredValues(() => this.#reportWithin(URGENT_MS));
  /** Undefined while no device describes what the Peripheral names. */
  thing: KnownThing | undefined;
  connector: PeripheralSpec['connector'] | undefined;
  readonly #host: StockHost;
  readonly #send: (report: PeripheralReport) => void;
  readonly #due = new DueTimer(() => this.#send(this.takeReport()));
  #revision = 0;
  #desired = new Map<string, string>();
  #reportMs = 0;
  #pace: TokenBucket | undefined;
  #nextAt = 0;
  /** Which desired values the last report had reached. */
  #reached = '';

  constructor(name: string, host: StockHost, send: (report: PeripheralReport) => void) {
    this.name = name;
    this.#host = host;
    this.#send = send;
  }

  get target(): Target | undefined {
    return this.thing && !this.thing.isRemoved ? { host: this.#host, thing: this.thing } : undefined;
  }

  follow(
    { connector, properties, reportMs }: PeripheralSpec,
    revision: number,
    thing: KnownThing | undefined,
  ): void {
    if (connector.target !== this.connector?.target) this.desiredValues.reset();
    this.connector = connector;
    this.thing = thing;
    this.#revision = revision;
    this.#reportMs = reportMs;
    this.#pace = new TokenBucket({ burst: RESTLESS_AFTER / 2, perSecond: 1000 / (2 * reportMs) });
    this.#desired = desiredIn(properties);
    this.applyDesired();
  }

  applyDesired(): void {
    const { target } = this;
    if (target) this.desiredValues.apply(target, this.#desired);
    else this.desiredValues.reset();
  }

  changed(what: ThingChange): void {
    // Not from within the interpreter that is describing it.
    if (what !== 'value' && this.#desired.size > 0) queueMicrotask(() => this.applyDesired());
    if (what !== 'value' || (this.#desired.size > 0 && this.#reachedNow() !== this.#reached))
      this.#reportWithin(URGENT_MS);
    else if (!this.#due.isSet) this.#reportWithin(Math.max(URGENT_MS, this.#nextAt - performance.now()));
  }

  /** Sends now what is waiting. */
  flush(): void {
    if (this.#due.isSet) this.#send(this.takeReport());
  }

  takeReport(): PeripheralReport {
    this.#due.cancel();
    this.#reached = this.#reachedNow();
    const waitMs = Math.min(this.#pace?.spend() ?? 0, 2 * this.#reportMs);
    this.#nextAt = performance.now() + Math.max(this.#reportMs, waitMs);
    const readings = [...(this.target?.thing.properties.values() ?? [])].flatMap((each) =>
      each.reading ? { name: each.name, value: shownValue(each, this.#desired.get(each.name)) } : [],
    );
    const [state, message] = this.#state();
    return {
      name: this.name,
      revision: this.#revision,
      state,
      message: printableAbridged(message, MAX_MESSAGE_LENGTH),
      values: readings.filter((each): each is { name: string; value: string } => each.value !== undefined),
      unknown: readings.flatMap(({ name, value }) => (value === undefined ? name : [])),
    };
  }

  close(): void {
    this.#due.cancel();
    this.thing = undefined;
    this.desiredValues.reset();
  }

  #state(): [PeripheralReport['state'], message: string] {
    const { method = '', target: id } = this.connector ?? {};
    const { target } = this;
    if (!isStockDialect(method))
      return ['Errored', `a stock device has no driver "${method}", only ${STOCK_DIALECT_NAMES.join(', ')}`];
    if (!target) return [this.thing ? 'Removed' : 'Errored', `the device does not describe "${id}"`];
    const { absence, problems } = target.thing;
    if (absence) return ['Errored', absence];
    return ['Connected', [...this.desiredValues.problemsOf(target), ...problems.list].join('; ')];
  }

  #reachedNow(): string {
    const isReached = ([name, text]: [string, string]): boolean => {
      const property = this.thing?.properties.get(name);
      return isAlike(text, property && shownValue(property, text));
    };
    return [...this.#desired].map(isReached).join();
  }

  #reportWithin(ms: number): void {
    if (!this.#host.closed.aborted) this.#due.within(ms);
  }
}
