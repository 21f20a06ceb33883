import { BehaviorSubject, map, scan, Subject, Subscription, timer, type Observable } from 'rxjs';
import { REPLACED } from '../broker/connection.ts';
import type { Cause } from '../formats/cause.ts';
import { nodeNameOf } from '../kube/device-nodes.ts';
import type { EventText } from '../kube/events.ts';
import { keyOf, type Node } from '../kube/objects.ts';
import type { RealNodes } from '../kube/real-nodes.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import type { DeviceSession } from '../session/device-session.ts';
import { MOVED } from '../sharding/claims.ts';
import { isOwned } from '../sharding/ownership.ts';
import { messageOf, type Logger } from '../telemetry/logger.ts';
import { changesBetween, type SnapshotChange } from './changes.ts';
import type { Clock } from './clock.ts';
import { HANDSHAKE_FAILED, type NodeEvent, type Observation } from './events.ts';
import { isAsleep, isPresent } from './presence.ts';
import { reduce } from './reducer.ts';
import { retirement, sessionEvents } from './session-events.ts';
import { initialSnapshot, nextDeadline, type Snapshot } from './snapshot.ts';
import type { VirtualNode } from './virtual-node.ts';
import { INTERNAL_ERROR, internalError } from '../session/internal-error.ts';

/** What all pipelines share. */
export interface PipelineContext {
  clock: Clock;
  /** How long devices have to come back to a gateway that has just started. */
  restartGraceMs: number;
  realNodes: RealNodes;
  log: Logger;
  /** Its Node, if that exists and is its own. */
  nodeOf(virtual: VirtualNode): Node | undefined;
  /** Called in the tick of the event, with the new snapshot in place. It may dispatch, and must not throw. */
  changed(virtual: VirtualNode, what: SnapshotChange): void;
}

function timerEvent(dueAt: number, clock: Clock): Observable<NodeEvent> {
  const delayMs = Math.max(0, dueAt - clock.now().monotonicMs);
  return timer(delayMs, clock.scheduler).pipe(map(() => ({ type: 'timer', dueAt })));
}

async function handshake(session: DeviceSession): Promise<void> {
  try {
    await session.start();
  } catch (error) {
    const message = `the device did not report its status: ${messageOf(error)}`;
    if (session.isOpen) session.close({ reason: HANDSHAKE_FAILED, message });
  }
}

/** One device's fold: all its events, through `scan` over the reducer. Only the registry sees more than `VirtualNode`. */
export class NodePipeline implements VirtualNode {
  readonly key: string;
  readonly nodeName: string;
  readonly #context: PipelineContext;
  readonly #snapshots: BehaviorSubject<Snapshot>;
  /** Every source feeds this. `merge` and `switchAll` would cost each device 8 KiB more. */
  readonly #events = new Subject<NodeEvent>();
  readonly #sources = {
    session: Subscription.EMPTY,
    retirement: Subscription.EMPTY,
    timer: Subscription.EMPTY,
  };
  #dueAt = Infinity;

  constructor(device: EdgeDevice, context: PipelineContext) {
    this.key = keyOf(device);
    this.nodeName = nodeNameOf(device);
    this.#context = context;
    this.#snapshots = new BehaviorSubject(initialSnapshot(device, context.restartGraceMs));
    this.#fold();
  }

  #fold(): void {
    const { clock } = this.#context;
    this.#events
      .pipe(scan((snapshot, event) => reduce(snapshot, event, clock.now()), this.snapshot))
      .subscribe({ next: (snapshot) => this.#publish(snapshot), error: (error) => this.#refold(error) });
    this.#setTimer();
  }

  /** Replaces that source of events. */
  #feed(
    source: 'session' | 'retirement' | 'timer',
    events$: Observable<NodeEvent>,
    error?: (error: unknown) => void,
  ): void {
    this.#sources[source].unsubscribe();
    // In place before the first event, which may already end it.
    const subscription = (this.#sources[source] = new Subscription());
    subscription.add(events$.subscribe({ next: (event) => this.dispatch(event), error }));
  }

  #setTimer(): void {
    this.#dueAt = nextDeadline(this.snapshot);
    if (this.#dueAt === Infinity) this.#sources.timer.unsubscribe();
    else this.#feed('timer', timerEvent(this.#dueAt, this.#context.clock));
  }

  #publish(after: Snapshot): void {
    const before = this.snapshot;
    if (after === before) return;
    this.#snapshots.next(after);
    if (nextDeadline(this.snapshot) !== this.#dueAt) this.#setTimer();
    const cause = after.newestSession ? undefined : before.newestSession?.cause;
    if (cause?.reason === INTERNAL_ERROR)
      this.#context.log.error(
        { device: this.key, error: cause.message },
        'a session ended on an internal error',
      );
    for (const what of changesBetween(before, after)) this.#context.changed(this, what);
  }

  /** The reducer has thrown. The fold goes on from the last snapshot. */
  #refold(error: unknown): void {
    this.#fold();
    this.#recover(error);
  }

  /** An error costs the device its session. */
  #recover(error: unknown): void {
    const cause = internalError(error);
    const session = this.newestSession;
    this.#logFailure(error);
    this.#sources.session.unsubscribe();
    session?.close(cause);
    this.dispatch({ type: 'failed', cause, traffic: session?.traffic });
  }

  #retire(events$: Observable<NodeEvent>): void {
    this.#feed('retirement', events$, (error) => this.#logFailure(error));
  }

  #logFailure(error: unknown): void {
    this.#context.log.error({ device: this.key, error: messageOf(error) }, "a device's pipeline failed");
  }

  dispatch(event: NodeEvent): void {
    this.#events.next(event);
  }

  /** Takes over from the session that it has, if any, and begins the handshake. */
  attach(session: DeviceSession): void {
    const old = this.newestSession;
    if (old) this.#retire(retirement(old, REPLACED, { session, address: session.remoteAddress }));
    const events$ = sessionEvents(session, {
      snapshots$: this.#snapshots,
      node: () => this.#context.nodeOf(this),
      scheduler: this.#context.clock.scheduler,
    });
    this.#feed('session', events$, (error) => this.#recover(error));
    void handshake(session);
  }

  /** A superseded session ends first, so that those who use it learn that the device has moved. */
  observe(observation: Observation): void {
    const old = observation.isSuperseded ? this.newestSession : undefined;
    const address = observation.device.status?.connection?.address ?? '';
    // Through a broker, it is we who pass a device around, so that is no takeover.
    if (old?.transport === 'brokered') old.drop(MOVED);
    else if (old) this.#retire(retirement(old, MOVED, { address }));
    this.dispatch({ type: 'observed', ...observation });
  }

  /** With no time allowed for a return. */
  disconnect(cause: Cause): void {
    this.newestSession?.close(cause);
    this.dispatch({ type: 'barred', cause });
  }

  /** Ends its timers and stops following its session, which it leaves to the caller. It still takes what is dispatched. */
  stop(): void {
    this.#sources.session.unsubscribe();
    this.#sources.retirement.unsubscribe();
    this.dispatch({ type: 'stopped' });
  }

  spendEvent(): boolean {
    const { bucketFullAt } = this.notices;
    this.dispatch({ type: 'eventSpent' });
    return this.notices.bucketFullAt !== bucketFullAt;
  }

  takeEvents(): readonly EventText[] {
    const { pendingEvents } = this.notices;
    if (pendingEvents.length > 0) this.dispatch({ type: 'eventsTaken' });
    return pendingEvents;
  }

  get snapshot(): Snapshot {
    return this.#snapshots.value;
  }

  /** A session's other streams may end before the snapshot hears of it, so this asks the session. */
  get session(): DeviceSession | undefined {
    const { presence, newestSession } = this.snapshot;
    return presence.state === 'online' && newestSession?.isOpen ? newestSession : undefined;
  }

  get hasJustFlooded(): boolean {
    return this.#context.clock.now().monotonicMs < this.snapshot.refusedUntil;
  }

  get isOwned(): boolean {
    return isOwned(this.ownership);
  }

  get isPresent(): boolean {
    return isPresent(this.presence);
  }

  get isAsleep(): boolean {
    return isAsleep(this.presence);
  }

  get realNodes(): RealNodes {
    return this.#context.realNodes;
  }

  get device(): Snapshot['device'] {
    return this.snapshot.device;
  }

  get auth(): Snapshot['auth'] {
    return this.snapshot.auth;
  }

  get pool(): Snapshot['pool'] {
    return this.snapshot.pool;
  }

  get ownership(): Snapshot['ownership'] {
    return this.snapshot.ownership;
  }

  get presence(): Snapshot['presence'] {
    return this.snapshot.presence;
  }

  get newestSession(): Snapshot['newestSession'] {
    return this.snapshot.newestSession;
  }

  get address(): Snapshot['address'] {
    return this.snapshot.address;
  }

  get lastDisconnect(): Snapshot['lastDisconnect'] {
    return this.snapshot.lastDisconnect;
  }

  get status(): Snapshot['status'] {
    return this.snapshot.status;
  }

  get conditions(): Snapshot['conditions'] {
    return this.snapshot.conditions;
  }

  get peripherals(): Snapshot['peripherals'] {
    return this.snapshot.peripherals;
  }

  get answeredInTurn(): Snapshot['answeredInTurn'] {
    return this.snapshot.answeredInTurn;
  }

  get notices(): Snapshot['notices'] {
    return this.snapshot.notices;
  }

  get traffic(): Snapshot['traffic'] {
    return this.snapshot.traffic;
  }
}
