import { EMPTY, Subject } from 'rxjs';
import type { Identity, Traffic, Transport } from '../../broker/connection.ts';
import type { SpaceMessage } from '../../broker/topic-space.ts';
import type { Cause } from '../../formats/cause.ts';
import type { Capability } from '../../protocol/vocabulary.ts';
import type { DeviceSession } from '../../session/device-session.ts';
import { LinkError } from '../../session/errors.ts';
import { FLOODING } from '../../session/flooding.ts';
import { internalError } from '../../session/internal-error.ts';
import type { JobsFacet } from '../../session/jobs.ts';
import type { AgentInfo, NodeInfoUpdate } from '../../session/node-info.ts';
import type { PeripheralsFacet } from '../../session/peripherals.ts';
import type { SleepFacet } from '../../session/power.ts';
import type { Faults } from '../../telemetry/faults.ts';
import { messageOf } from '../../telemetry/logger.ts';
import { ServedSpace, type SpaceOptions } from './served-space.ts';

/**
 * A device may connect, publish and leave within a millisecond. So a session lasts for at least `min`, and up to `max`
 * until what it has described has Peripherals to take the values.
 */
const LIFETIME_MS = { min: 1000, max: 15_000, lookEvery: 250 };

/** All the connections of one login that speaks no protocol of ours. */
export class StockSession implements DeviceSession {
  readonly nodeInfo$ = new Subject<NodeInfoUpdate>();
  readonly extInfo$ = EMPTY;
  readonly work$ = new Subject<void>();
  readonly clockSkewMs = 0;
  readonly openStreams = 0;
  readonly identity: Identity;
  readonly transport: Transport;
  readonly remoteAddress: string;
  cause: Cause | undefined;
  agent: AgentInfo | undefined;
  readonly #options: SpaceOptions & { faults: Faults };
  #served: ServedSpace | undefined;
  /** What has happened before the stored descriptions were read. */
  readonly #early: ((served: ServedSpace) => void)[] = [];
  #startedAt = Infinity;
  /** Why its last client left, while it has none. */
  #emptied: { cause: Cause; timer: NodeJS.Timeout } | undefined;

  constructor(options: SpaceOptions & { faults: Faults }) {
    const { space } = options;
    this.#options = options;
    this.identity = space.identity;
    this.transport = space.transport;
    this.remoteAddress = space.remoteAddress;
    space.listen({
      joined: (will) => this.#joined(will),
      subscribed: (filter) => this.#serve((served) => served.subscribed(filter)),
      message: (message) => this.#serve((served) => served.message(message)),
      superseded: () => this.#serve((served) => served.peripherals.applyDesired(true)),
      emptied: (cause) => this.#endWhenSettled(cause),
      closed: (cause) => this.#end(cause),
    });
  }

  get traffic(): Traffic {
    return this.#options.space.traffic;
  }

  get isOpen(): boolean {
    return !this.cause;
  }

  get peripherals(): PeripheralsFacet | undefined {
    return this.#served?.peripherals;
  }

  get jobs(): JobsFacet | undefined {
    return this.#served?.jobs;
  }

  get sleep(): SleepFacet | undefined {
    return this.#served;
  }

  can(capability: Capability): boolean {
    return capability === 'stock';
  }

  async start(): Promise<void> {
    const { space, store, owner, faults } = this.#options;
    const resume = space.pause();
    const stored = await store.load(owner).catch((error: unknown) => {
      this.close({
        reason: 'NoDescription',
        message: `its stored description cannot be read: ${messageOf(error)}`,
      });
    });
    resume();
    if (!stored || this.cause) throw new LinkError(this.cause?.message);
    this.#startedAt = performance.now();
    const served = new ServedSpace(this.#options, stored, {
      nodeInfo: (update) => {
        this.agent = update.info.agent ?? this.agent;
        this.nodeInfo$.next(update);
      },
      worked: () => this.work$.next(),
      flooded: () => {
        faults.report(FLOODING.reason, this.identity.device, FLOODING.message);
        this.close(FLOODING);
      },
    });
    this.#served = served;
    for (const event of this.#early.splice(0)) this.#serve(event);
    if (this.isOpen) served.report();
  }

  /** It has no conditions to ask for, and its keepalive shows that it is there. */
  async refresh(): Promise<void> {
    if (this.cause ?? this.#emptied) throw new LinkError('it is not connected');
    this.nodeInfo$.next({ info: {}, isFull: false });
  }

  close(cause: Cause): void {
    this.#end(cause);
    this.#options.space.close(cause);
  }

  drop(cause: Cause): void {
    this.close(cause);
  }

  async retire(cause: Cause): Promise<boolean> {
    this.close(cause);
    return false;
  }

  #joined(will: SpaceMessage | undefined): void {
    const isAnew = will !== undefined || this.#emptied !== undefined;
    clearTimeout(this.#emptied?.timer);
    this.#emptied = undefined;
    this.#serve((served) => served.joined(will, isAnew));
  }

  #serve(event: (served: ServedSpace) => void): void {
    if (this.cause) return;
    try {
      if (this.#served) event(this.#served);
      else this.#early.push(event);
    } catch (error) {
      this.close(internalError(error));
    }
  }

  #endWhenSettled(cause: Cause): void {
    const { min, max, lookEvery } = LIFETIME_MS;
    const ageMs = performance.now() - this.#startedAt;
    clearTimeout(this.#emptied?.timer);
    if (ageMs >= max || (ageMs >= min && this.#served?.peripherals.isSettled)) return this.close(cause);
    this.#emptied = { cause, timer: setTimeout(() => this.#endWhenSettled(cause), lookEvery).unref() };
  }

  #end(cause: Cause): void {
    if (this.cause) return;
    this.cause = cause;
    clearTimeout(this.#emptied?.timer);
    this.#served?.close(cause.message, this.agent !== undefined);
    // Its next session may be on another replica. After a failure the store tries again by itself.
    this.#options.store.flush(this.#options.owner).catch(() => {});
    this.work$.complete();
    this.nodeInfo$.complete();
  }
}
