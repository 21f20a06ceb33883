import { wire } from '../../../../src/protocol/envelope.ts';
import { NOT_RUN } from '../../../../src/protocol/operations.ts';
import type { Reading } from '../../../../src/protocol/readings.ts';
import type { Target } from '../../../../src/stock/commands.ts';
import type { ThingChange } from '../../../../src/stock/host.ts';
import { shownValue, type KnownThing } from '../../../../src/stock/known-thing.ts';
import { CommandError } from '../../../client/device.ts';
import { quoted, refuseUnknown } from '../driver-kit/params.ts';
import { requireDriver } from '../drivers.ts';
import type { Operation } from '../operation.ts';
import type { BrokerSession } from './broker-session.ts';
import type { BrokerWorker } from './broker-worker.ts';
import { DesiredWriter } from './desired-writer.ts';
import { PlainThing } from './plain-thing.ts';
import type { SiteContext, SiteWorker, Spec } from './site-worker.ts';
import { StatusReports, type Snapshot } from './status-reports.ts';
import { addressOf, type ThingAddress } from './thing-address.ts';
import { ThingMetrics } from './thing-metrics.ts';
import { operateThing } from './thing-operations.ts';

const { State } = wire.PeripheralStatusMsg;

export interface ThingOwner {
  brokerNamed(name: string): BrokerWorker | undefined;
  /** The worker has another spec, or with `isGone` none. */
  respecified(worker: ThingWorker, isGone?: boolean): void;
  /** A Peripheral of this thing has been deleted. */
  abandoned(address: ThingAddress): void;
}

const errored = (message: string): Snapshot => ({ state: State.ERRORED, message });

/** What the Peripheral asks of a thing that describes itself, and that thing does not have. */
function mismatchesOf({ properties }: Spec, thing: KnownThing): string[] {
  if (thing.dialect === 'plain') return [];
  return properties.flatMap(({ name, params }) => {
    if (!thing.properties.has(name)) return `${name}: the device does not describe it`;
    return Object.keys(params).length > 0 ? `${name}: there are no params here` : [];
  });
}

function valuesOf({ properties }: Spec, thing: KnownThing): Snapshot['values'] {
  return new Map(
    properties.map(({ name, desired }) => {
      const property = thing.properties.get(name);
      return [name, property && shownValue(property, desired ?? undefined)];
    }),
  );
}

/** Joins one Peripheral to its thing on a site's broker. */
export class ThingWorker implements SiteWorker {
  spec: Spec;
  readonly #context: SiteContext;
  readonly #owner: ThingOwner;
  readonly #reports: StatusReports;
  readonly #desired = new DesiredWriter(() => this.#reports.changed(true));
  readonly #metrics: ThingMetrics;
  readonly #plain = new PlainThing();
  /** The thing, if it is there and available. */
  #target: Target | undefined;
  /** Why it is not. */
  #absence: Snapshot = { state: State.CREATED, message: '' };
  /** The spec is at fault, whatever the thing does. */
  #isRefused = false;

  constructor(spec: Spec, context: SiteContext, owner: ThingOwner) {
    this.spec = spec;
    this.#context = context;
    this.#owner = owner;
    this.#reports = new StatusReports(this, context);
    this.#metrics = new ThingMetrics(
      (...reading) => context.publish(...reading),
      () => this.#reports.changed(false),
    );
    this.update(spec);
  }

  get isConnected(): boolean {
    return this.#target !== undefined;
  }

  get readings(): Reading[] {
    const peripheral = this.spec.name;
    const values = [...(this.snapshot().values ?? [])].map(([name, value = '']) => ({
      peripheral,
      name,
      value,
    }));
    return this.#target ? [...values, ...this.#metrics.readingsOf(this.spec, this.#target.thing)] : [];
  }

  snapshot(): Snapshot {
    if (!this.#target) return this.#absence;
    const { spec } = this;
    const { thing } = this.#target;
    const problems = [
      ...this.#desired.problems,
      ...thing.problems.list,
      ...mismatchesOf(spec, thing),
      ...this.#metrics.problemsOf(spec, thing),
    ];
    return {
      state: State.CONNECTED,
      message: problems.join('; '),
      values: valuesOf(spec, thing),
    };
  }

  wholeStatus(isBrief?: boolean): wire.PeripheralStatusMsg.$Properties {
    return this.#reports.whole(isBrief);
  }

  update(spec: Spec): void {
    this.spec = spec;
    this.#desired.want(spec);
    this.#reports.edited();
    this.#owner.respecified(this);
    this.follow();
  }

  /** Call when its broker has changed. */
  follow(): void {
    this.#take(this.#find());
  }

  thingChanged(session: BrokerSession, thing: KnownThing, what: ThingChange): void {
    if (this.#isRefused) return;
    if (what === 'value') this.#reports.changed(!this.#desired.isEmpty);
    else if (what === 'removed')
      this.#take({ state: State.REMOVED, message: 'the broker no longer describes it' });
    else this.#take({ host: session.host, thing });
    if (this.#target) this.#metrics.publish(this.spec, thing);
  }

  sampleNow(): void {
    this.#reports.hurry();
  }

  async operate(name: string, operation: Operation): Promise<string[]> {
    if (!this.#target)
      throw new CommandError(NOT_RUN + (this.#absence.message || 'its broker is connecting'));
    return operateThing(this.#target, name, operation, this.spec.timeoutMs || 5000);
  }

  close(isDeleted = false): void {
    this.#owner.respecified(this, true);
    this.#plain.remove();
    this.#target = undefined;
    this.#desired.follow(undefined);
    this.#reports.close();
    if (isDeleted) this.#owner.abandoned(addressOf(this.spec));
  }

  #take(found: Target | Snapshot): void {
    const isThere = 'thing' in found;
    this.#target = isThere && found.thing.absence === undefined ? found : undefined;
    this.#absence = isThere ? errored(found.thing.absence ?? '') : found;
    this.#desired.follow(this.#target);
    this.#reports.changed(true);
  }

  #find(): Target | Snapshot {
    const { broker: name, dialect, id } = addressOf(this.spec);
    const broker = this.#owner.brokerNamed(name);
    const session = broker?.session;
    this.#isRefused = false;
    try {
      requireDriver(dialect, this.#context.drivers);
      refuseUnknown(this.spec.connector?.params ?? {}, ['broker']);
      if (!name) throw new Error("param broker is required: the name of the Peripheral of the site's broker");
      if (!broker)
        throw new Error(`there is no Peripheral ${quoted(name)} with the method mqtt on this device`);
      if (session && dialect === 'plain') return this.#plain.define(session, this.spec);
    } catch (error) {
      this.#isRefused = true;
      this.#plain.remove();
      return errored((error as Error).message);
    }
    this.#plain.remove();
    if (session) {
      const thing = session.host.things.get(dialect, id);
      return thing ? { host: session.host, thing } : errored(`the broker does not describe ${quoted(id)}`);
    }
    // The cause is in the broker's own status. Here it would be sent again for each thing, each time that it changes.
    return broker.failure === undefined
      ? { state: State.CREATED, message: '' }
      : errored(`its broker ${quoted(name)} is not connected`);
  }
}
