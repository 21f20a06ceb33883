import type { Cause } from '../broker/connection.ts';

/** Whether a device counts as connected. `since` is an RFC 3339 time by the gateway's clock. */
export type Presence =
  /** It has never connected. */
  | { state: 'unseen' }
  /** Connected, and it has answered the request for its status. */
  | { state: 'online'; since: string }
  /** It was online and may be back in a moment, or sleeps until `wakeBy`. Its Node stays as it is. */
  | { state: 'away'; since: string; left: Cause & { time: string }; wakeBy?: string }
  | { state: 'offline'; since: string; cause: Cause };
