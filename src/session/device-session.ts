import type { Observable } from 'rxjs';
import type { Identity, Traffic, Transport } from '../broker/connection.ts';
import type { Cause } from '../formats/cause.ts';
import type { Capability } from '../protocol/vocabulary.ts';
import type { CertificatesFacet } from './certificates.ts';
import type { ExecFacet } from './exec.ts';
import type { ExtInfoEntry } from './ext-info.ts';
import type { HealthChecksFacet } from './health-checks.ts';
import type { ImagesFacet } from './images.ts';
import type { JobsFacet } from './jobs.ts';
import type { MetricsFacet, UsageFacet } from './metrics.ts';
import type { AgentInfo, NodeInfoUpdate } from './node-info.ts';
import type { OffersFacet } from './offers.ts';
import type { PeripheralsFacet } from './peripherals.ts';
import type { PodsFacet } from './pods.ts';
import type { SleepFacet, StandbyFacet } from './power.ts';
import type { ServicesFacet } from './services.ts';

/**
 * One connection of one device, whatever it speaks: the one contract between a dialect and the rest of the gateway.
 *
 * These rules hold for its facets too.
 * - A stream never errors and replays nothing. It completes when the session ends, and by then `cause` says why.
 * - Whatever waits for the device rejects, with one of the errors of errors.ts, when the session ends.
 * - Text from the device has been bounded and made printable, unless a type says that it is unchecked.
 * - A facet is absent if the device cannot do that. Which ones it has is settled by its first full NodeInfo.
 * - With `pods` or `healthChecks`, that NodeInfo's agent must list the capability "pods" or "health". The cluster keeps
 *   that list, and controllers go by it also while there is no session.
 */
export interface DeviceSession {
  readonly identity: Identity;
  readonly transport: Transport;
  readonly remoteAddress: string;
  readonly traffic: Traffic;
  readonly isOpen: boolean;
  /** Why it has ended. */
  readonly cause: Cause | undefined;

  /** The device counts as connected from the first update that is full. */
  readonly nodeInfo$: Observable<NodeInfoUpdate>;
  /**
   * The labels and annotations that the device asks for. Each list replaces the last, and is to be applied exactly
   * once. One that came together with a NodeInfo is emitted just before it.
   */
  readonly extInfo$: Observable<ExtInfoEntry[]>;
  /** Something was done for a user, beyond keeping the connection alive and reporting usage. */
  readonly work$: Observable<unknown>;

  /** Undefined for a device that announces none. */
  readonly agent?: AgentInfo;
  /** Names this run of its agent. */
  readonly instance?: string;
  /** How far its clock is behind ours; 0 unless that is more than the link's delay could explain. */
  readonly clockSkewMs: number;
  /** Exec, attach, log and port-forward streams. */
  readonly openStreams: number;

  readonly pods?: PodsFacet;
  readonly services?: ServicesFacet;
  readonly jobs?: JobsFacet;
  readonly exec?: ExecFacet;
  readonly images?: ImagesFacet;
  readonly peripherals?: PeripheralsFacet;
  readonly metrics?: MetricsFacet;
  readonly usage?: UsageFacet;
  readonly healthChecks?: HealthChecksFacet;
  readonly standby?: StandbyFacet;
  readonly sleep?: SleepFacet;
  readonly certificates?: CertificatesFacet;
  readonly offers?: OffersFacet;

  /** Whether its agent has announced this. */
  can(capability: Capability): boolean;

  /**
   * The handshake. Call it once, in the same tick in which the session was opened, after subscribing to the streams.
   * Resolves once a full NodeInfo has been emitted. After a rejection the caller closes the session.
   */
  start(): Promise<void>;

  /**
   * Asks for the device's conditions, and resolves once they have gone to `nodeInfo$`. A DeviceError also shows that
   * the device is there. May be repeated.
   */
  refresh(): Promise<void>;

  /** Tells the device why, and disconnects it. May be repeated. */
  close(cause: Cause): void;

  /** Disconnects without a word: through a broker, that would reach its session with another replica. May be repeated. */
  drop(cause: Cause): void;

  /**
   * For a session that a newer one has replaced: it ends at once for all who use it. Resolves, once it is disconnected,
   * to whether a device was still behind it. Call it once. Never rejects.
   */
  retire(cause: Cause, successor: DeviceSession | undefined): Promise<boolean>;
}
