import type { ExpectedDialect } from '../broker/auth-hooks.ts';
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
import type { EdgeDevice } from '../resources/edge-device.ts';
import type { DeviceSession } from '../session/device-session.ts';
import { FLOODING } from '../session/flooding.ts';
import type { Replicas } from '../sharding/replicas.ts';
import { dialectChange, expectedDialect, type Opening } from './expected-dialect.ts';
import { Meter } from './meter.ts';

export const DELETED: Cause = { reason: 'Deleted', message: 'its EdgeDevice was deleted' };
const REVOKED: Cause = { reason: 'Revoked', message: 'it has no password and no key left' };

/** A native connection, or a topic space. */
type Candidate = Pick<Connection, 'identity' | 'transport' | 'close'>;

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
  readonly #openings = new WeakMap<DeviceSession, Opening>();

  constructor(options: AdmissionOptions) {
    this.#options = options;
  }

  async login(attempt: Attempt): Promise<Identity | LoginFailure> {
    const { logins, pipelineOf } = this.#options;
    const outcome = await logins.login(attempt);
    const hasFlooded = !('reason' in outcome) && pipelineOf(outcome.device)?.hasJustFlooded;
    return hasFlooded ? { ...FLOODING, device: outcome.device } : outcome;
  }

  expectedDialect(device: string): ExpectedDialect {
    const pipeline = this.#options.pipelineOf(device);
    const session = pipeline?.newestSession;
    return pipeline && expectedDialect(pipeline, session?.isOpen ? this.#openings.get(session) : undefined);
  }

  /** Calls `open` and attaches the session, unless it refuses the connection and closes it. */
  connected(connection: Connection, open: () => DeviceSession): void {
    this.#attach(connection, false, open);
  }

  /** The same for a topic space. */
  opened(space: Candidate, open: (device: EdgeDevice) => DeviceSession): void {
    this.#attach(space, true, open);
  }

  #attach(connection: Candidate, isStock: boolean, open: (device: EdgeDevice) => DeviceSession): void {
    const { replicas, pipelineOf } = this.#options;
    const pipeline = pipelineOf(connection.identity.device);
    // Through a broker, the device may be another replica's by now, and a handshake would disturb it.
    if (replicas.state === 'cutOff' || (replicas.isFenced && connection.transport === 'brokered')) {
      pipeline?.dispatch({ type: 'gracePeriod' });
      return connection.close(CUT_OFF);
    }
    if (!this.admit(connection) || !pipeline) return;
    const session = open(pipeline.device);
    this.#openings.set(session, { isStock, dialect: pipeline.device.spec.connectivity.mqtt.dialect });
    this.meter.count(session);
    pipeline.attach(session);
  }

  /** Closes a connection that may no longer be here: the EdgeDevice may have changed since the login. */
  admit(connection: Candidate): boolean {
    const { logins, pipelineOf } = this.#options;
    const pipeline = pipelineOf(connection.identity.device);
    const objection = pipeline ? logins.objection(connection, pipeline.device) : DELETED;
    const cause = objection ?? (pipeline?.hasJustFlooded ? FLOODING : undefined);
    if (cause) connection.close(cause);
    return !cause;
  }

  /** Disconnects a device that may not connect at all, and closes a session whose credential or dialect no longer holds. */
  review(device: string): void {
    const { logins, usesBroker, pipelineOf } = this.#options;
    const pipeline = pipelineOf(device);
    if (!pipeline) return;
    const standing = logins.standing(pipeline.device);
    const { accepted, isBarred } = logins.recordOf(pipeline.device);
    if (typeof standing !== 'string') pipeline.disconnect(standing);
    else if (accepted.length === 0 && (isBarred || !usesBroker)) pipeline.disconnect(REVOKED);
    const session = pipeline.newestSession;
    const opening = session && this.#openings.get(session);
    if (!opening) return;
    const objection = logins.objection(session, pipeline.device) ?? dialectChange(opening, pipeline.device);
    if (objection) session.close(objection);
  }
}
