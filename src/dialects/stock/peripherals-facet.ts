import { createHash } from 'node:crypto';
import { Subject } from 'rxjs';
import { printable, printableLines } from '../../protocol/text.ts';
import { isStockDialect } from '../../resources/stock-dialects.ts';
import { DeviceError, NotRunError, UnknownOutcomeError } from '../../session/errors.ts';
import type {
  Discovered,
  Operation,
  PeripheralNews,
  PeripheralReport,
  PeripheralsFacet,
  PeripheralSpec,
} from '../../session/peripherals.ts';
import { forgetIfGone, operate } from '../../stock/commands.ts';
import { NotSent, Refused } from '../../stock/errors.ts';
import type { StockHost, ThingChange } from '../../stock/host.ts';
import type { KnownThing } from '../../stock/known-thing.ts';
import { definePlain, removePlain } from '../../stock/plain/define.ts';
import { messageOf } from '../../telemetry/logger.ts';
import { Binding } from './binding.ts';
import type { EarlyMessages } from './early-messages.ts';
import { MAX_REPLY_LENGTH, REPLY_SILENCE_MS, SENT } from '../../stock/replies.ts';

/** For the rest of a burst of descriptions. */
const DISCOVERY_MS = 100;

function discoveredOf(
  id: string,
  { dialect, id: target, title, listedProperties, operations }: KnownThing,
): Discovered {
  return {
    id,
    class: '',
    method: dialect,
    target,
    description: title,
    properties: listedProperties,
    operations: [...operations.keys()],
  };
}

/** A stock device holds no Peripherals, so its session does: each is bound to the thing that it names. */
export class StockPeripherals implements PeripheralsFacet {
  readonly discovers = true;
  readonly news$ = new Subject<PeripheralNews>();
  readonly #host: StockHost;
  readonly #early: EarlyMessages;
  readonly #bindings = new Map<string, Binding>();
  /** By the ids of their things. */
  readonly #byThing = new Map<string, Binding[]>();
  #discoveryTimer: NodeJS.Timeout | undefined;
  #isListed = false;

  constructor(host: StockHost, early: EarlyMessages) {
    this.#host = host;
    this.#early = early;
  }

  /** Whether the gateway has taken in all that the device has described. */
  get isSettled(): boolean {
    return this.#isListed && this.#host.things.values().every(({ id }) => this.#byThing.has(id));
  }

  revisionOf(spec: PeripheralSpec): number {
    return createHash('sha256').update(JSON.stringify(spec)).digest().readUIntBE(0, 6) + 1;
  }

  async list(onList: (news: PeripheralNews) => void): Promise<void> {
    this.#isListed = true;
    onList({
      reports: [...this.#bindings.values()].map((each) => each.takeReport()),
      ...this.#discovered(),
    });
  }

  async ensure(spec: PeripheralSpec, onReport: (report: PeripheralReport) => void): Promise<void> {
    const { name } = spec;
    const send = (report: PeripheralReport): void => this.news$.next({ reports: [report], discovered: [] });
    const binding = this.#bindings.get(name) ?? new Binding(name, this.#host, send);
    this.#unindex(binding);
    const thing = this.#thingFor(spec);
    const id = thing?.id ?? spec.connector.target;
    this.#bindings.set(name, binding);
    this.#byThing.set(id, [...(this.#byThing.get(id) ?? []), binding]);
    binding.follow(spec, this.revisionOf(spec), thing);
    onReport(binding.takeReport());
  }

  async delete(name: string): Promise<void> {
    const binding = this.#bindings.get(name);
    if (!binding) return;
    this.#unindex(binding);
    this.#bindings.delete(name);
    const { target } = binding;
    binding.close();
    if (target && !this.#byThing.has(target.thing.id)) forgetIfGone(target);
    removePlain(this.#host, name);
  }

  async operate({ peripheral, operation, data, signal, redact }: Operation): Promise<Uint8Array[]> {
    const target = this.#bindings.get(peripheral)?.target;
    if (!target) throw new NotRunError('the device does not describe this peripheral');
    try {
      const text = Buffer.from(data ?? []).toString();
      const reply = await operate(target, operation, text, this.#host.afterSilence(REPLY_SILENCE_MS, signal));
      return [Buffer.from(printableLines(reply ?? SENT, MAX_REPLY_LENGTH))];
    } catch (error) {
      const message = redact(printable(messageOf(error), 512));
      if (error instanceof NotSent) throw new NotRunError(message);
      throw error instanceof Refused ? new DeviceError('Failed', message) : new UnknownOutcomeError(message);
    }
  }

  sample(): void {
    for (const binding of this.#bindings.values()) binding.flush();
  }

  thingChanged(thing: KnownThing, what: ThingChange): void {
    for (const binding of this.#byThing.get(thing.id) ?? []) {
      if (binding.connector?.method !== thing.dialect) continue;
      binding.thing = thing;
      binding.changed(what);
    }
    if (what === 'description' || what === 'removed')
      this.#discoveryTimer ??= setTimeout(() => this.#discover(), DISCOVERY_MS).unref();
  }

  /** With `isAnew` the device may have lost its values. Otherwise it may just have begun to listen. */
  applyDesired(isAnew: boolean): void {
    for (const binding of this.#bindings.values()) {
      if (isAnew) binding.desiredValues.reset();
      binding.applyDesired();
    }
  }

  /** Resolves when no desired value is on its way. */
  async written(): Promise<void> {
    for (const { desiredValues } of this.#bindings.values()) await desiredValues.settled();
  }

  close(): void {
    clearTimeout(this.#discoveryTimer);
    this.sample();
    for (const binding of this.#bindings.values()) binding.close();
    this.news$.complete();
  }

  #thingFor({
    name,
    connector: { method, target },
    properties,
    operations,
  }: PeripheralSpec): KnownThing | undefined {
    if (method === 'plain')
      return definePlain(this.#host, name, { target, properties, operations }, this.#early.values());
    removePlain(this.#host, name);
    return isStockDialect(method) ? this.#host.things.get(method, target) : undefined;
  }

  #unindex(binding: Binding): void {
    for (const id of [binding.name, binding.connector?.target ?? '']) {
      const others = this.#byThing.get(id)?.filter((each) => each !== binding) ?? [];
      if (others.length > 0) this.#byThing.set(id, others);
      else this.#byThing.delete(id);
    }
  }

  #discover(): void {
    this.#discoveryTimer = undefined;
    this.news$.next({ reports: [], ...this.#discovered() });
  }

  #discovered(): Omit<PeripheralNews, 'reports'> {
    const discovered = [...this.#host.things.discovered()].map(([id, thing]) => discoveredOf(id, thing));
    return { discovered, hasFoundNone: discovered.length === 0 };
  }
}
