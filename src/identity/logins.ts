import { setTimeout as sleep } from 'node:timers/promises';
import type { Cause, Identity } from '../broker/connection.ts';
import type { Watched } from '../kube/watched.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { matchingHash } from './passwords.ts';
import { TopicClaims } from './topic-claims.ts';

/**
 * A refusal waits this long, which slows a device that retries in a tight loop. Meanwhile the
 * watch may bring the EdgeDevice or the password that was added a moment ago.
 */
const SECOND_LOOKS_MS = [10, 40, 150, 300];

const UNKNOWN: Cause = { reason: 'UnknownDevice', message: 'no EdgeDevice has this <namespace>/<name>' };
const WRONG_PASSWORD: Cause = {
  reason: 'WrongPassword',
  message: 'the password fits none of spec.auth.passwordHashes',
};

/** Decides who may be connected, from the watched EdgeDevices alone, so it works while the API is away. */
export class Logins {
  readonly #devices: Watched<EdgeDevice>;
  readonly #topics: TopicClaims;

  constructor(devices: Watched<EdgeDevice>, onStandingChange: (device: string) => void) {
    this.#devices = devices;
    this.#topics = new TopicClaims(devices, onStandingChange);
  }

  async login(username: string, password: Buffer): Promise<Identity | Cause> {
    let device = this.#devices.get(username);
    let outcome = await this.#check(username, device, password);
    for (const pause of SECOND_LOOKS_MS) {
      if (!('reason' in outcome)) break;
      await sleep(pause, undefined, { ref: false });
      if (this.#devices.get(username) === device) continue;
      device = this.#devices.get(username);
      outcome = await this.#check(username, device, password);
    }
    return outcome;
  }

  /** The topic namespace of a device that may connect, or why it may not. */
  standing(device: EdgeDevice): string | Cause {
    if (device.spec.disabled) return { reason: 'Disabled', message: 'spec.disabled is set' };
    return this.#topics.claim(device);
  }

  /** Why one who logged in earlier may no longer stay, if so. */
  objection(identity: Identity, device: EdgeDevice): Cause | undefined {
    const standing = this.standing(device);
    if (typeof standing !== 'string') return standing;
    if (!device.spec.auth.passwordHashes.includes(identity.credential)) {
      return { reason: 'PasswordRemoved', message: 'its password was removed from spec.auth.passwordHashes' };
    }
    if (standing !== identity.topicNamespace) {
      return { reason: 'TopicsChanged', message: `its topic namespace is now "${standing}"` };
    }
    return undefined;
  }

  async #check(
    username: string,
    device: EdgeDevice | undefined,
    password: Buffer,
  ): Promise<Identity | Cause> {
    if (!device) return UNKNOWN;
    const credential = await matchingHash(password, device.spec.auth.passwordHashes);
    if (!credential) return WRONG_PASSWORD;
    const standing = this.standing(device);
    return typeof standing === 'string'
      ? { device: username, topicNamespace: standing, credential }
      : standing;
  }
}
