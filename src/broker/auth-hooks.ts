import type { Cause } from '../formats/cause.ts';
import type { Attempt, Connection, Identity, LoginFailure, OneReply } from './connection.ts';
import type { TopicScheme } from './topic-scheme.ts';

/** The embedded broker's view of the rest of the gateway. */
export interface AuthHooks {
  /** Decides on a login. Must not reject. */
  login(attempt: Attempt): Promise<Identity | OneReply | LoginFailure>;
  /** Hears of every refusal; `device` is unchecked, and may name none. */
  refused(device: string, cause: Cause): void;
  /** A client has opened a connection in this scheme. It may refuse, by closing the connection. */
  connected(connection: Connection, scheme: TopicScheme): void;
  /** A message that `scheme.isRelayed`, from a client that has opened none. Resolves to whether another took it. */
  relay(publisher: Connection, payload: Uint8Array, scheme: TopicScheme): Promise<boolean>;
}
