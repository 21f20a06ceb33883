import type { Connection } from '../broker/connection.ts';
import type { TopicScheme } from '../broker/topic-scheme.ts';
import type { DeviceSession } from '../session/device-session.ts';
import type { Faults } from '../telemetry/faults.ts';

/** One way for a device to talk over MQTT. It owns its topics, its encoding, and what counts as presence. */
export interface Dialect {
  readonly topics: TopicScheme;
  /**
   * Called once for each connection that opens in its topics and is admitted. It must call `connection.listen`, and end
   * the session when the connection closes. It sends and emits nothing before the session's `start`.
   */
  open(connection: Connection): DeviceSession;
  /** For a message on a topic that `topics.isRelayed`. Resolves to whether a session took it. Must not reject. */
  relay?(publisher: Connection, payload: Uint8Array): Promise<boolean>;
  /** Answers what the same dialect on another replica has posted. Undefined for a verb that is not its own. */
  answerReplica?(verb: string, body: Buffer): Buffer | undefined;
  /** The EdgeDevice of this key is deleted. May be repeated. */
  forget?(device: string): void;
}

/** The gateway's other replicas. */
export interface ReplicaClient<ReplicaAddress = unknown> {
  readonly leaving: ReplicaAddress[];
  readonly staying: ReplicaAddress[];
  /** Resolves to what `answerReplica` gives there. */
  post(replica: ReplicaAddress, verb: string, body: Buffer): Promise<Buffer>;
}

/** What the gateway gives to a dialect. */
export interface DialectContext {
  faults: Faults;
  replicaClient: ReplicaClient;
  /** Whether a client that has logged in may still be here. If not, this closes it. */
  admit(connection: Connection): boolean;
}

/** Called once for each gateway. */
export type DialectFactory = (context: DialectContext) => Dialect;
