import type { Socket } from 'node:net';
import type { Faults } from '../telemetry/faults.ts';
import { BROKER_LIMITS } from './limits.ts';
import type { Cause } from '../formats/cause.ts';

const TOO_SLOW: Cause = {
  reason: 'LoginTimeout',
  message: `the device did not log in and subscribe within ${BROKER_LIMITS.loginMs / 1000} s`,
};
const CROWDED: Cause = {
  reason: 'TooManyUnauthenticated',
  message: `more than ${BROKER_LIMITS.unauthenticatedSockets} sockets have not logged in, and this was the oldest`,
};

/** Who is at the other end of a socket. */
export interface Visitor {
  /** The balancer's word for it, if there is one. */
  address: string;
  /** Replaced by whoever knows more about it. */
  turnAway: (cause: Cause) => void;
  /** Leaves the lobby, as when it has logged in and subscribed. */
  leave(): void;
}

/**
 * The sockets that have not logged in yet, over all listeners. When there are too many the oldest goes, not the
 * newest: so idle sockets cannot keep a device out, and nothing depends on an address that thousands may share.
 */
export class PendingConnections {
  readonly #faults: Faults;
  /** Oldest first. */
  readonly #waiting = new Set<Visitor>();

  constructor(faults: Faults) {
    this.#faults = faults;
  }

  enter(socket: Socket): Visitor {
    const visitor: Visitor = {
      address: (socket.remoteAddress ?? '').replace(/^::ffff:(?=.*\.)/, ''),
      turnAway: ({ reason, message }) => {
        this.#faults.report(reason, visitor.address, message);
        socket.destroy();
      },
      leave: () => {
        clearTimeout(deadline);
        this.#waiting.delete(visitor);
      },
    };
    const deadline = setTimeout(() => visitor.turnAway(TOO_SLOW), BROKER_LIMITS.loginMs);
    socket.once('close', () => visitor.leave());
    this.#waiting.add(visitor);
    const [oldest] = this.#waiting;
    if (oldest && this.#waiting.size > BROKER_LIMITS.unauthenticatedSockets) {
      oldest.leave();
      oldest.turnAway(CROWDED);
    }
    return visitor;
  }
}
