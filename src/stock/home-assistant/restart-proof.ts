// A button has no result, so a restart is proved by what the device does next: its uptime falls, or it says goodbye and
// is born again. A will and a birth show only that a link has dropped.
import { Unconfirmed } from '../errors.ts';
import type { Device } from './device.ts';
import type { Presence } from './presence.ts';
import type { Property } from './property.ts';
import { ownPresencesOf, uptimeIn, uptimeSensorOf } from './restart-signs.ts';
import type { Response } from './zigbee2mqtt.ts';

/** A shared broker does not mark a will. One takes a keepalive and a half, and ESPHome says goodbye at once. */
const GOODBYE_MS = 5000;

export type RestartCheckpoint = {
  job: 'restart';
  /** As it was before the command. */
  uptime?: number;
  hasSaidGoodbye?: boolean;
};

/** Known only in the session that has sent the command. */
export interface Sending {
  at: number;
  response: Response | undefined;
}

/** Looks at what has happened since it was made. */
export class RestartProof {
  readonly #device: Device;
  readonly #uptimeBefore: number | undefined;
  readonly #sending: Sending | undefined;
  readonly #since: number;
  #goodbyeAt: number | undefined;
  /** Those that the two below are from: a new config replaces them. */
  #entities: unknown;
  #presences: readonly Presence[] = [];
  #sensor: Property | undefined;

  constructor(device: Device, { uptime, hasSaidGoodbye }: RestartCheckpoint, sending?: Sending) {
    this.#device = device;
    this.#uptimeBefore = uptime;
    this.#sending = sending;
    this.#since = device.space.now;
    if (hasSaidGoodbye) this.#goodbyeAt = this.#since;
  }

  /** What has shown the new boot, if anything has. Throws once nothing can. */
  check(onGoodbye: () => void): string | undefined {
    this.#sending?.response?.throwIfRefused();
    if (this.#entities !== this.#device.entities) {
      this.#entities = this.#device.entities;
      this.#presences = ownPresencesOf(this.#device);
      this.#sensor = uptimeSensorOf(this.#device);
    }
    if (this.#goodbyeAt === undefined) {
      this.#goodbyeAt = this.#presences.map(({ goodbyeAt }) => goodbyeAt).find((at) => this.#isGoodbye(at));
      if (this.#goodbyeAt !== undefined) onGoodbye();
    }
    return this.#byUptime() ?? this.#byPresence();
  }

  #byUptime(): string | undefined {
    const before = this.#uptimeBefore;
    const uptime = this.#sensor && this.#sensor.at > this.#since ? uptimeIn(this.#sensor) : undefined;
    const hasFallen = before !== undefined && uptime !== undefined && uptime < before;
    return hasFallen ? `Its uptime has fallen from ${before} to ${uptime}.` : undefined;
  }

  #byPresence(): string | undefined {
    const { context, joinedAt } = this.#device.space;
    if (this.#goodbyeAt !== undefined) {
      const isConnectedAnew = context.isShared || !this.#sending || joinedAt > this.#goodbyeAt;
      const isBack = isConnectedAnew && this.#isBornAfter(this.#goodbyeAt);
      return isBack ? 'It has said goodbye, and is online again.' : undefined;
    }
    const ends = this.#presences.flatMap(({ willAt, goodbyeAt }) => [willAt, goodbyeAt]);
    const lostAt = Math.max(this.#since, joinedAt, ...ends);
    const wasLost = lostAt > this.#since || !this.#sending;
    const mayUptimeFall = this.#uptimeBefore !== undefined && this.#sensor && this.#sensor.at <= lostAt;
    if (wasLost && !mayUptimeFall && this.#isBornAfter(lostAt))
      throw new Unconfirmed('it is online again, but without its goodbye only a lost connection is proved');
    return undefined;
  }

  #isGoodbye(at: number): boolean {
    if (at <= this.#since || !this.#sending) return false;
    if (!this.#device.space.context.isShared) return true;
    const { response, at: sentAt } = this.#sending;
    if (response) return response.acceptedAt > 0 && at > response.acceptedAt;
    return performance.now() - sentAt <= GOODBYE_MS;
  }

  #isBornAfter(at: number): boolean {
    return this.#presences.some(({ birthAt, isOnline }) => isOnline && birthAt > at);
  }
}
