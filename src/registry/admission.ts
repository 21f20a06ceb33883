import {
  CUT_OFF,
  type Attempt,
  type Connection,
  type Identity,
  type LoginFailure,
} from '../broker/connection.ts';
import type { Cause } from '../formats/cause.ts';
import type { Logins } from '../identity/logins.ts';
import type { NodePipeline } from '../node/pipeline.ts';
import type { DeviceSession } from '../session/device-session.ts';
import { FLOODING } from '../session/flooding.ts';
import type { Replicas } from '../sharding/replicas.ts';
import { Meter } from './meter.ts';

export const DELETED: Cause = { reason: 'Deleted', message: 'its EdgeDevice was deleted' };
const REVOKED: Cause = { reason: 'Revoked', message: 'it has no password and no key left' };

export interface AdmissionOptions {
  logins: Logins;
  replicas: Replicas;
  /** An external broker may let in a device that has no password and no key here. */
  usesBroker: boolean;
  pipelineOf: (device: string) => NodePipeline | undefined;
}

/** Decides which connections get a session, and ends the sessions that may no longer be here. */
export class Admission {
  readonly meter = new Meter();
  readonly #options: AdmissionOptions;

  constructor(options: AdmissionOptions) {
    this.#options = options;
  }

  async login(attempt: Attempt): Promise<Identity | LoginFailure> {
    const { logins, pipelineOf } = this.#options;
    const outcome = await logins.login(attempt);
    const hasFlooded = !('reason' in outcome) && pipelineOf(outcome.device)?.hasJustFlooded;
    return hasFlooded ? { ...FLOODING, device: outcome.device } : outcome;
  }

  /** Calls `open` and attaches the session, unless it refuses the connection and closes it. */
  connected(connection: Connection, open: () => DeviceSession): void {
    const { replicas, pipelineOf } = this.#options;
    const pipeline = pipelineOf(connection.identity.device);
    // Through a broker, the device may be another replica's by now, and a handshake would disturb it.
    if (replicas.state === 'cutOff' || (replicas.isFenced && connection.transport === 'brokered')) {
      pipeline?.dispatch({ type: 'gracePeriod' });
      return connection.close(CUT_OFF);
    }
    if (!this.admit(connection)) return;
    const session = open();
    this.meter.count(session);
    pipeline?.attach(session);
  }

  /** Closes a connection that may no longer be here: the EdgeDevice may have changed since the login. */
  admit(connection: Connection): boolean {
    const { logins, pipelineOf } = this.#options;
    const pipeline = pipelineOf(connection.identity.device);
    const objection = pipeline ? logins.objection(connection, pipeline.device) : DELETED;
    const cause = objection ?? (pipeline?.hasJustFlooded ? FLOODING : undefined);
    if (cause) connection.close(cause);
    return !cause;
  }

  /** Disconnects a device that may not connect at all, and closes a session whose credential no longer holds. */
  review(device: string): void {
    const { logins, usesBroker, pipelineOf } = this.#options;
    const pipeline = pipelineOf(device);
    if (!pipeline) return;
    const standing = logins.standing(pipeline.device);
    const { accepted, isBarred } = logins.recordOf(pipeline.device);
    if (typeof standing !== 'string') pipeline.disconnect(standing);
    else if (accepted.length === 0 && (isBarred || !usesBroker)) pipeline.disconnect(REVOKED);
    const session = pipeline.newestSession;
    const objection = session && logins.objection(session, pipeline.device);
    if (objection) session.close(objection);
  }
}
