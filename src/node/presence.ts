import type { Cause } from '../broker/connection.ts';

/** Whether a device counts as connected. `since` is an RFC 3339 time by the gateway's clock. */
export type Presence =
  /** It has never connected. */
  | { state: 'unseen' }
  /** Connected, and it has answered the request for its status. */
  | { state: 'online'; since: string }
  /** It was online and may be back in a moment, so nothing in the cluster changes yet. */
  | { state: 'away'; since: string; left: Cause & { time: string } }
  | { state: 'offline'; since: string; cause: Cause };
