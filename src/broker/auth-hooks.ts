import type { Cause } from '../formats/cause.ts';
import type { Attempt, Connection, Identity, LoginFailure, OneReply } from './connection.ts';
import type { TopicScheme } from './topic-scheme.ts';
import type { TopicSpace } from './topic-space.ts';

/** What is known of a device before its client has used a topic. "Native" is any of the topic schemes. */
export type ExpectedDialect =
  /** Its EdgeDevice allows only native topics. */
  | 'motelet'
  /** Its EdgeDevice names a stock dialect. */
  | 'stock'
  /** It has a native session now, which a stock client must not replace. */
  | 'openNative'
  /** It was last seen in a native session. */
  | 'lastNative'
  | undefined;

/** The embedded broker's view of the rest of the gateway. */
export interface AuthHooks {
  /** Decides on a login. Must not reject. */
  login(attempt: Attempt): Promise<Identity | OneReply | LoginFailure>;
  /** Hears of every refusal; `device` is unchecked, and may name none. */
  refused(device: string, cause: Cause): void;
  /** A client has opened a connection in this scheme. It may refuse, by closing the connection. */
  connected(connection: Connection, scheme: TopicScheme): void;
  /** Cheap, as it may be asked of each packet until the client has joined a space. */
  expectedDialect(identity: Identity): ExpectedDialect;
  /** Whether a client that has logged in may still be here, before it joins a space. If not, this closes it. */
  admit(connection: Connection): boolean;
  /** Called once for each new space. It calls `listen` or `close` at once. */
  opened(space: TopicSpace): void;
  /** A message that `scheme.isRelayed`, from a client that has opened none. Resolves to whether another took it. */
  relay(publisher: Connection, payload: Uint8Array, scheme: TopicScheme): Promise<boolean>;
}
