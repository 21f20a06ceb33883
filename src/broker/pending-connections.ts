import type { Socket } from 'node:net';
import type { Faults } from '../telemetry/faults.ts';
import { BROKER_LIMITS } from './limits.ts';
import type { Cause } from '../formats/cause.ts';

export const TOO_SLOW: Cause = {
  reason: 'LoginTimeout',
  message: `the device did not log in and subscribe within ${BROKER_LIMITS.loginMs / 1000} s`,
};
const CROWDED: Cause = {
  reason: 'TooManyUnauthenticated',
  message: `more than ${BROKER_LIMITS.unauthenticatedSockets} sockets have not logged in, and this was the oldest`,
};

/** A socket that has yet to log in and subscribe. */
export interface PendingConnection {
  /** As the balancer's PROXY header gives it, if there is one. */
  address: string;
  /** Reports the cause and ends it. Replaced by whoever knows more about it. */
  reject: (cause: Cause) => void;
  /** It is no longer pending, as when it has logged in and subscribed. */
  settle(): void;
}

/**
 * The sockets that have not logged in yet, over all listeners. When there are too many the oldest goes, not the
 * newest: so idle sockets cannot keep a device out, and nothing depends on an address that thousands may share.
 */
export class PendingConnections {
  readonly #faults: Faults;
  /** Oldest first. */
  readonly #waiting = new Set<PendingConnection>();

  constructor(faults: Faults) {
    this.#faults = faults;
  }

  add(socket: Socket): PendingConnection {
    const pending: PendingConnection = {
      address: (socket.remoteAddress ?? '').replace(/^::ffff:(?=.*\.)/, ''),
      reject: ({ reason, message }) => {
        this.#faults.report(reason, pending.address, message);
        socket.destroy();
      },
      settle: () => {
        clearTimeout(deadline);
        this.#waiting.delete(pending);
      },
    };
    const deadline = setTimeout(() => pending.reject(TOO_SLOW), BROKER_LIMITS.loginMs);
    socket.once('close', () => pending.settle());
    this.#waiting.add(pending);
    const [oldest] = this.#waiting;
    if (oldest && this.#waiting.size > BROKER_LIMITS.unauthenticatedSockets) {
      oldest.settle();
      oldest.reject(CROWDED);
    }
    return pending;
  }
}
