import { asyncScheduler, auditTime, Subscription, tap, throttleTime, type SchedulerLike } from 'rxjs';
import { BROKER_LOST, CUT_OFF, REPLACED, SHUTTING_DOWN } from '../broker/connection.ts';
import { conditionOf, type Condition } from '../kube/conditions.ts';
import { nodeNameOf } from '../kube/device-nodes.ts';
import { isSame } from '../kube/difference.ts';
import { keyOf, type Node } from '../kube/objects.ts';
import type { RealNodes } from '../kube/real-nodes.ts';
import type { DevicePool } from '../resources/device-pool.ts';
import { parseDuration } from '../resources/duration.ts';
import type { EdgeDevice, TimedCause } from '../resources/edge-device.ts';
import type { AuthStatus } from '../resources/enrolment-record.ts';
import { messageOf } from '../telemetry/logger.ts';
import { MOVED } from '../sharding/ownership.ts';
import { Notices } from './notices.ts';
import { MISSED_WAKE, PresenceTracker, type Presence } from './presence.ts';
import { StatusCache } from './status-cache.ts';
import { fetchImages, forceSync } from './status-requests.ts';
import { DUPLICATE_IDENTITY, Takeovers } from './takeovers.ts';
import { TrafficCount, type Meter } from './traffic.ts';
import type { Cause } from '../formats/cause.ts';
import { FLOODING, FLOOD_LIMITS } from '../session/flooding.ts';
import type { DeviceSession } from '../session/device-session.ts';
import type { NodeInfoUpdate } from '../session/node-info.ts';
import type { ExtInfoEntry } from '../session/ext-info.ts';

/** A device that keeps reporting costs at most one write in this time. */
const STATUS_WINDOW_MS = 1000;
const TRAFFIC_WINDOW_MS = 10_000;

export interface AttachedPeripheral {
  name: string;
  class: string;
  isConnected: boolean;
}

export interface VirtualNodeContext {
  /** Its Node, if that exists and is its own. */
  nodeOf(virtual: VirtualNode): Node | undefined;
  /** Something changed that the cluster should show. */
  changed(virtual: VirtualNode): void;
  /** It gained or lost its link, or its presence or its peripherals changed. */
  presenceChanged(virtual: VirtualNode): void;
  /** How long devices have to come back to a gateway that has just started. */
  restartGraceMs: number;
  meter: Meter;
  realNodes: RealNodes;
  scheduler?: SchedulerLike;
}

/** All that the gateway knows of one device. It does no I/O towards the cluster; reconcilers read it. */
export class VirtualNode {
  readonly key: string;
  readonly nodeName: string;
  readonly traffic = new TrafficCount();
  readonly notices: Notices;
  /** Conditions of the EdgeDevice that other controllers own, by type. */
  readonly conditions = new Map<string, Required<Condition>>();
  status = new StatusCache();
  device: EdgeDevice;
  /** Its credentials, where its record adds to its spec. */
  auth: AuthStatus | undefined;
  pool: DevicePool | undefined;
  /** The turn of its pool in which it has shown that it is awake. */
  answeredInTurn: number | undefined;
  /** This replica looks after it. No other writes its Node, its status or its pods. */
  isHeld = false;
  /** It has connected to us, and the cluster does not say so yet. */
  isUnclaimed = false;
  /** Another replica has held it since this one started. */
  wasElsewhere = false;
  /** Those that have a class. */
  peripherals: readonly AttachedPeripheral[] = [];
  lastDisconnect: TimedCause | undefined;
  /** Where it last connected from. */
  address: string | undefined;
  readonly #context: VirtualNodeContext;
  readonly #scheduler: SchedulerLike;
  readonly #presence: PresenceTracker;
  #takeovers: Takeovers | undefined;
  #floodedAt = -Infinity;
  #newest: DeviceSession | undefined;
  #messages = Subscription.EMPTY;
  #forceSync = Subscription.EMPTY;

  constructor(device: EdgeDevice, context: VirtualNodeContext) {
    this.key = keyOf(device);
    this.nodeName = nodeNameOf(device);
    this.device = device;
    this.#context = context;
    this.#scheduler = context.scheduler ?? asyncScheduler;
    this.notices = new Notices(this.#scheduler, () => context.changed(this));
    this.#presence = new PresenceTracker({
      scheduler: this.#scheduler,
      offlineAfterMs: () => parseDuration(this.device.spec.connectivity.offlineAfter),
      wentOffline: (incident) => this.#wentOffline(incident),
    });
  }

  get realNodes(): RealNodes {
    return this.#context.realNodes;
  }

  get presence(): Presence {
    return this.#presence.current;
  }

  /** The link that commands can be sent on. */
  get session(): DeviceSession | undefined {
    return this.presence.state === 'online' && this.#newest?.isOpen ? this.#newest : undefined;
  }

  /** The newest connection, also before the device has answered on it. */
  get connection(): DeviceSession | undefined {
    return this.#newest;
  }

  /** Online, or away for less than `offlineAfter`. */
  get isPresent(): boolean {
    return this.presence.state === 'online' || this.presence.state === 'away';
  }

  get isAsleep(): boolean {
    return this.presence.state === 'away' && this.presence.wakeBy !== undefined;
  }

  setPeripherals(peripherals: AttachedPeripheral[]): void {
    if (isSame(peripherals, this.peripherals)) return;
    this.peripherals = peripherals;
    this.#context.presenceChanged(this);
  }

  noteAnswer(turn: number): void {
    this.answeredInTurn = turn;
    this.#context.changed(this);
  }

  get hasJustFlooded(): boolean {
    return this.#scheduler.now() < this.#floodedAt + FLOOD_LIMITS.pauseMs;
  }

  update(device: EdgeDevice): void {
    const interval = this.device.spec.node.timers.forceSyncInterval;
    this.device = device;
    if (device.spec.node.timers.forceSyncInterval !== interval) this.#scheduleForceSync();
    this.notices.learnRefusal(device.status?.connection?.lastRefusal);
  }

  /** Call after each update. Until we hold it, and at that moment, what the cluster shows is all that we know. */
  setHeld(isHeld: boolean): void {
    const wasHeld = this.isHeld;
    this.isHeld = isHeld;
    if (!(wasHeld && isHeld) && !this.isUnclaimed && this.presence.state !== 'online') this.#restore();
  }

  /** Another replica has a newer link. */
  oust(): void {
    const address = this.device.status?.connection?.address ?? '';
    this.isUnclaimed = false;
    // Through a broker, it is we who pass a device around.
    if (this.#newest?.transport === 'brokered') this.#newest.drop(MOVED);
    else if (this.#newest) this.#watchTakeovers().replace(this.#newest, MOVED, { address });
    this.#restore();
  }

  attach(session: DeviceSession): void {
    if (this.#newest)
      this.#watchTakeovers().replace(this.#newest, REPLACED, { session, address: session.remoteAddress });
    this.#newest = session;
    this.#context.meter.begin(session);
    this.#messages = session.nodeInfo$
      .pipe(
        tap({ next: (message) => this.#take(message), complete: () => this.#detach(session) }),
        throttleTime(STATUS_WINDOW_MS, this.#scheduler, { leading: true, trailing: true }),
      )
      .subscribe({
        next: () => {
          this.#context.changed(this);
          void fetchImages(session, this).then((isNew) => isNew && this.#context.changed(this));
        },
        error: (error) => {
          this.#detach(session);
          session.close({ reason: 'InternalError', message: messageOf(error) });
        },
      });
    const onWork = (): void => {
      this.traffic.hasWorked = true;
      this.#context.changed(this);
    };
    this.#messages.add(session.work$.pipe(auditTime(TRAFFIC_WINDOW_MS, this.#scheduler)).subscribe(onWork));
    this.#messages.add(session.extInfo$.subscribe((entries) => this.#takeExtInfo(entries)));
    void this.#greet(session);
  }

  /** A broker that stops first sends every device's will. */
  excuse(): void {
    if (this.isHeld) this.#presence.excuse(this.#context.restartGraceMs);
  }

  /** Cuts the device off, with no time allowed for a return. */
  expel(cause: Cause): void {
    this.#newest?.close(cause);
    if (this.isPresent) this.#presence.giveUp(cause);
  }

  setCondition(condition: Required<Condition>): void {
    if (isSame(this.conditions.get(condition.type), condition)) return;
    this.conditions.set(condition.type, condition);
    this.#context.changed(this);
  }

  /** Ends its timers and subscriptions, and leaves the link to the caller. */
  dispose(): void {
    this.#messages.unsubscribe();
    this.#forceSync.unsubscribe();
    this.#presence.dispose();
    this.#takeovers?.dispose();
  }

  #restore(): void {
    const { connection = {}, conditions } = this.device.status ?? {};
    this.status = new StatusCache();
    this.traffic.restore(connection.bytes);
    this.lastDisconnect = connection.lastDisconnect;
    this.address = connection.address;
    this.#presence.restore(connection, this.isHeld ? this.#context.restartGraceMs : Infinity);
    for (const type of this.conditions.keys())
      if (type !== DUPLICATE_IDENTITY || !this.#takeovers?.isSuspicious) this.conditions.delete(type);
    if (this.isHeld && conditionOf(conditions, DUPLICATE_IDENTITY)?.status === 'True')
      this.#watchTakeovers().suspect();
  }

  /** Made on first use, as few devices ever need it. */
  #watchTakeovers(): Takeovers {
    return (this.#takeovers ??= new Takeovers(this.#scheduler, (condition) => {
      if (this.conditions.get(DUPLICATE_IDENTITY)?.status === condition.status) return;
      if (condition.status === 'True') this.notices.note('Warning', condition.reason, condition.message);
      this.setCondition(condition);
    }));
  }

  async #greet(session: DeviceSession): Promise<void> {
    try {
      await session.start();
    } catch (error) {
      if (session !== this.#newest) return;
      const message = `the device did not report its status: ${messageOf(error)}`;
      this.notices.refused({ reason: 'NoStatus', message });
      session.close({ reason: 'NoStatus', message });
    }
  }

  #take({ info, isFull }: NodeInfoUpdate): void {
    // Only a peer's is kept.
    this.status.update(this.device.spec.peer ? info : { ...info, offer: undefined }, isFull);
    if (isFull) this.#goOnline();
  }

  #takeExtInfo(entries: ExtInfoEntry[]): void {
    try {
      this.status.applyExtInfo(entries, this.device, this.#context.nodeOf(this));
    } catch (error) {
      this.notices.note(
        'Warning',
        'ExtInfoRejected',
        `The device's ext info was not applied: ${messageOf(error)}`,
      );
    }
  }

  #goOnline(): void {
    // Not on every reconnect, so that a brief loss still changes nothing in the cluster.
    if (!this.isPresent || !this.isHeld) this.address = this.#newest?.remoteAddress;
    // For a first connection the control plane's own Event does, which saves a write in joining.
    if (this.presence.state === 'offline')
      this.notices.note('Normal', 'DeviceConnected', `Connected from ${this.address}`);
    this.#presence.arrive();
    this.#context.presenceChanged(this);
    this.#scheduleForceSync();
  }

  #detach(session: DeviceSession): void {
    if (session.cause === FLOODING) {
      this.#floodedAt = this.#scheduler.now();
      this.notices.refused(FLOODING);
    }
    this.traffic.close(session);
    this.#context.meter.end(session);
    this.#newest = undefined;
    this.#forceSync.unsubscribe();
    const { wakeInterval = `${this.status.wakeIntervalSeconds}s` } = this.device.spec.connectivity;
    const cause = session.cause ?? REPLACED;
    const isOurDoing = [SHUTTING_DOWN, BROKER_LOST, CUT_OFF].includes(cause);
    // One whose connection was taken over is wide awake.
    const sleepMs = cause === REPLACED ? 0 : parseDuration(wakeInterval);
    this.#presence.leave(cause, sleepMs, isOurDoing ? this.#context.restartGraceMs : 0);
    this.#context.presenceChanged(this);
  }

  #wentOffline(incident: TimedCause): void {
    this.lastDisconnect = incident;
    const reason = incident.reason === MISSED_WAKE ? MISSED_WAKE : 'DeviceDisconnected';
    this.notices.note('Warning', reason, `Disconnected: ${incident.message}`);
    this.#context.presenceChanged(this);
  }

  #scheduleForceSync(): void {
    this.#forceSync.unsubscribe();
    this.#forceSync = forceSync(this.session, this.device, this.#scheduler);
  }
}
