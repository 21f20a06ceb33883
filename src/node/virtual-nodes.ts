import { Subject, type Observable } from 'rxjs';
import {
  CUT_OFF,
  type Attempt,
  type Connection,
  type Identity,
  type LoginFailure,
} from '../broker/connection.ts';
import type { CaKeeper } from '../identity/ca-keeper.ts';
import { authStatusOf } from '../identity/device-record.ts';
import { Logins } from '../identity/logins.ts';
import { subjectOfRecord, type Records } from '../identity/records.ts';
import { ownerOf } from '../kube/device-nodes.ts';
import { hasOtherSpec, isSame } from '../kube/difference.ts';
import { Indexer } from '../kube/indexer.ts';
import { keyOf, type Node } from '../kube/objects.ts';
import type { PoolMembers } from '../kube/pool-members.ts';
import { RealNodes } from '../kube/real-nodes.ts';
import type { Replicas } from '../sharding/replicas.ts';
import type { Informer } from '../kube/informer.ts';
import { installStateOf } from '../resources/device-phase.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import type { Telemetry } from '../telemetry/telemetry.ts';
import { claimOn, holds, ousts } from '../sharding/ownership.ts';
import { Meter } from './traffic.ts';
import { VirtualNode, type VirtualNodeContext } from './virtual-node.ts';
import type { Cause } from '../formats/cause.ts';
import { FLOODING } from '../session/flooding.ts';
import type { DeviceSession } from '../session/device-session.ts';

const DELETED: Cause = { reason: 'Deleted', message: 'its EdgeDevice was deleted' };

const REVOKED: Cause = { reason: 'Revoked', message: 'it has no password and no key left' };

export interface VirtualNodeChange {
  virtual: VirtualNode;
  /** `custody` is a change of `isHeld`. `removed` is sent while its link is still open, so maybe twice. */
  what: 'status' | 'presence' | 'spec' | 'custody' | 'removed';
}

export interface VirtualNodesOptions {
  devices: Informer<EdgeDevice>;
  records: Records;
  nodes: Informer<Node>;
  replicas: Replicas;
  poolMembers: PoolMembers;
  /** An external broker may let in a device that has no password and no key here. */
  usesBroker: boolean;
  authority: CaKeeper;
  telemetry: Telemetry;
  restartGraceMs: number;
}

function hasNewOrders(current: EdgeDevice, previous: EdgeDevice): boolean {
  return (
    hasOtherSpec(current, previous) ||
    installStateOf(current) !== installStateOf(previous) ||
    current.status?.pool?.turn !== previous.status?.pool?.turn
  );
}

/** One virtual node for each EdgeDevice, and each connection handed to its own. */
export class VirtualNodes {
  readonly changes$: Observable<VirtualNodeChange>;
  readonly logins: Logins;
  readonly meter = new Meter();
  readonly #changes = new Subject<VirtualNodeChange>();
  readonly #byKey = new Map<string, VirtualNode>();
  readonly #byNodeName = new Indexer<VirtualNode>();
  readonly #byNamespace = new Indexer<VirtualNode>();
  readonly #options: VirtualNodesOptions;
  readonly #context: VirtualNodeContext;

  constructor(options: VirtualNodesOptions) {
    this.#options = options;
    this.changes$ = this.#changes.asObservable();
    this.#context = {
      restartGraceMs: options.restartGraceMs,
      meter: this.meter,
      realNodes: new RealNodes(options.nodes, () => {
        for (const virtual of this.#byKey.values()) this.#context.changed(virtual);
      }),
      nodeOf: (virtual) => this.nodeOf(virtual),
      changed: (virtual) => this.#changes.next({ virtual, what: 'status' }),
      presenceChanged: (virtual) => {
        this.#noteClaim(virtual);
        if (!virtual.isHeld) virtual.setHeld(false);
        this.#changes.next({ virtual, what: 'presence' });
      },
    };
    this.logins = new Logins(options, (key) => this.#review(this.#byKey.get(key)));
    options.devices.onChange((current, previous) => {
      if (current) this.#put(current, previous);
      else if (previous) this.#remove(keyOf(previous));
    });
    options.records.informer.onChange((current, previous) => {
      const name = (current ?? previous)?.metadata.name ?? '';
      const virtual = this.#byKey.get(keyOf({ metadata: subjectOfRecord(name) }));
      if (virtual && this.#learnAuth(virtual)) this.#review(virtual);
    });
    options.poolMembers.onPoolChange((key) => {
      const virtual = this.#byKey.get(key);
      if (virtual) virtual.pool = options.poolMembers.poolOf(key);
      this.#review(virtual);
    });
    options.replicas.onChange(() => {
      for (const virtual of this.#byKey.values())
        if (virtual.isHeld !== holds(options.replicas, virtual.device)) this.#settleCustody(virtual);
    });
  }

  get(device: string): VirtualNode | undefined {
    return this.#byKey.get(device);
  }

  values(): IterableIterator<VirtualNode> {
    return this.#byKey.values();
  }

  inNamespace(namespace: string): ReadonlySet<VirtualNode> {
    return this.#byNamespace.get(namespace);
  }

  /** Those that ask for a Node of this name. At most one of them has it. */
  wanting(nodeName: string): ReadonlySet<VirtualNode> {
    return this.#byNodeName.get(nodeName);
  }

  /** The one whose Node this is. */
  behind(nodeName: string): VirtualNode | undefined {
    const node = this.#options.nodes.get(nodeName);
    const virtual = node && this.#byKey.get(ownerOf(node) ?? '');
    return virtual?.nodeName === nodeName ? virtual : undefined;
  }

  nodeOf(virtual: VirtualNode): Node | undefined {
    const node = this.#options.nodes.get(virtual.nodeName);
    return node && ownerOf(node) === virtual.key ? node : undefined;
  }

  /** Its topic namespace, or why it may not connect. */
  standing(virtual: VirtualNode): string | Cause {
    return this.logins.standing(virtual.device);
  }

  /** A Node that is being made anew stays the device's that had it. */
  mayCreateNode(virtual: VirtualNode): boolean {
    const hadIt = ({ device, nodeName }: VirtualNode): boolean => device.status?.nodeName === nodeName;
    return (
      !virtual.device.spec.awaitingApproval &&
      !virtual.device.spec.peer &&
      (hadIt(virtual) || ![...this.wanting(virtual.nodeName)].some(hadIt))
    );
  }

  async login(attempt: Attempt): Promise<Identity | LoginFailure> {
    const outcome = await this.logins.login(attempt);
    const hasFlooded = !('reason' in outcome) && this.#byKey.get(outcome.device)?.hasJustFlooded;
    return hasFlooded ? { ...FLOODING, device: outcome.device } : outcome;
  }

  /** Calls `open` and attaches the session, unless it refuses the connection and closes it. */
  connected(connection: Connection, open: () => DeviceSession): void {
    const { isDisplaced, isFenced } = this.#options.replicas;
    // Through a broker, the device may be another replica's by now, and a greeting would disturb it.
    if (isDisplaced || (isFenced && connection.transport === 'brokered')) {
      this.#byKey.get(connection.identity.device)?.excuse();
      return connection.close(CUT_OFF);
    }
    this.admit(connection)?.attach(open());
  }

  /** After this, a connection that ends starts no timer and changes nothing. */
  dispose(): void {
    for (const virtual of this.#byKey.values()) virtual.dispose();
    this.#changes.complete();
  }

  /** Closes a connection that may no longer be here: the EdgeDevice may have changed since the login. */
  admit(connection: Connection): VirtualNode | undefined {
    const virtual = this.#byKey.get(connection.identity.device);
    const objection = virtual ? this.logins.objection(connection, virtual.device) : DELETED;
    const cause = objection ?? (virtual?.hasJustFlooded ? FLOODING : undefined);
    if (cause) connection.close(cause);
    return cause ? undefined : virtual;
  }

  #put(device: EdgeDevice, previous: EdgeDevice | undefined): void {
    let virtual = this.#byKey.get(keyOf(device));
    if (!virtual) {
      virtual = new VirtualNode(device, this.#context);
      this.#byKey.set(virtual.key, virtual);
      this.#byNodeName.add(virtual.nodeName, virtual);
      this.#byNamespace.add(device.metadata.namespace, virtual);
    }
    virtual.update(device);
    const hasOtherAuth = this.#learnAuth(virtual);
    virtual.pool = this.#options.poolMembers.poolOf(virtual.key);
    if (previous && ousts(this.#options.replicas.id, device, previous)) virtual.oust();
    this.#settleCustody(virtual);
    if (!previous || hasOtherAuth || hasNewOrders(device, previous)) this.#review(virtual);
    else this.#changes.next({ virtual, what: 'status' });
  }

  /** Returns whether it has changed. */
  #learnAuth(virtual: VirtualNode): boolean {
    const { auth: before, device } = virtual;
    virtual.auth = device.spec.borrowed ? undefined : authStatusOf(this.logins.recordOf(device));
    return !isSame(virtual.auth, before);
  }

  #settleCustody(virtual: VirtualNode): void {
    const wasHeld = virtual.isHeld;
    virtual.setHeld(holds(this.#options.replicas, virtual.device));
    this.#noteClaim(virtual);
    if (virtual.isHeld === wasHeld) return;
    if (virtual.isHeld) this.#expelIfBarred(virtual);
    this.#changes.next({ virtual, what: 'custody' });
  }

  #noteClaim(virtual: VirtualNode): void {
    const [claim, { id }] = [claimOn(virtual.device), this.#options.replicas];
    // One that has left may be connected elsewhere by now, unless it has gone to sleep.
    virtual.isUnclaimed =
      claim !== id && (virtual.session !== undefined || (virtual.isUnclaimed && virtual.isAsleep));
    virtual.wasElsewhere ||= Boolean(id && claim && claim !== id);
  }

  #review(virtual: VirtualNode | undefined): void {
    if (!virtual) return;
    // A finalizer keeps the object, as in a foreground deletion, but not the link over which its pods are stopped.
    if (virtual.session && virtual.device.metadata.deletionTimestamp)
      this.#changes.next({ virtual, what: 'removed' });
    this.#expelIfBarred(virtual);
    const objection = virtual.connection && this.logins.objection(virtual.connection, virtual.device);
    if (objection) virtual.connection?.close(objection);
    this.#changes.next({ virtual, what: 'spec' });
    const { metadata, spec } = virtual.device;
    for (const lent of spec.peer && !spec.borrowed ? this.inNamespace(metadata.namespace) : [])
      if (lent.device.spec.borrowed?.advertisement === metadata.name) this.#review(lent);
  }

  #expelIfBarred(virtual: VirtualNode): void {
    const standing = this.standing(virtual);
    const { accepted, isBarred } = this.logins.recordOf(virtual.device);
    if (typeof standing !== 'string') virtual.expel(standing);
    else if (accepted.length === 0 && (isBarred || !this.#options.usesBroker)) virtual.expel(REVOKED);
  }

  #remove(key: string): void {
    const virtual = this.#byKey.get(key);
    if (!virtual) return;
    this.#byKey.delete(key);
    this.#byNodeName.delete(virtual.nodeName, virtual);
    this.#byNamespace.delete(virtual.device.metadata.namespace, virtual);
    this.#changes.next({ virtual, what: 'removed' });
    for (const rival of this.wanting(virtual.nodeName))
      this.#changes.next({ virtual: rival, what: 'status' });
    virtual.dispose();
    if (virtual.connection) this.meter.end(virtual.connection);
    virtual.connection?.close(DELETED);
  }
}
