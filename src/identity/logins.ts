import type { X509Certificate } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Attempt, Connection, Identity } from '../broker/connection.ts';
import { keyOf, timestamp } from '../kube/objects.ts';
import type { Informer } from '../kube/informer.ts';
import { TokenBucket } from '../protocol/token-bucket.ts';
import { AWAITING_APPROVAL, NOT_ENROLLED } from '../protocol/vocabulary.ts';
import { parseDuration } from '../resources/duration.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import type { DeviceRecord } from '../resources/enrolment-record.ts';
import type { CaController } from './ca-controller.ts';
import type { DeviceCertificate } from './ca.ts';
import { keyCredential, passwordCredential, passwordHashesIn, union } from './credentials.ts';
import { PasswordChecks } from './password-checks.ts';
import { deviceRecordName, type Records } from './records.ts';
import { isRetired } from './retirement.ts';
import { TopicClaims } from './topic-claims.ts';
import type { Cause } from '../formats/cause.ts';

/**
 * A refusal waits this long, which slows a device that retries in a tight loop. Meanwhile the
 * watch may bring the EdgeDevice or the password that was added a moment ago.
 */
const SECOND_LOOKS_MS = [10, 40, 150, 300];
/** For one device. Beyond it a wrong login holds no socket for second looks; a right one is let in as ever. */
const FAILED_LOGINS = { burst: 20, perSecond: 1 };

const UNKNOWN: Cause = { reason: 'UnknownDevice', message: 'no EdgeDevice has this <namespace>/<name>' };
const WRONG_PASSWORD: Cause = {
  reason: 'WrongPassword',
  message: 'the password was revoked, or fits none of spec.auth.passwordHashes',
};
const REVOKED: Cause = {
  reason: NOT_ENROLLED,
  message: 'its key was revoked or replaced, or is not in spec.auth.publicKeys',
};
const BARRED: Cause = { reason: 'Revoked', message: 'it was revoked or replaced, whatever the broker says' };
const WAITING: Cause = { reason: AWAITING_APPROVAL, message: 'it is waiting for "motelet device approve"' };

/** Asks again while `isSettled` is false and a watch may yet bring news. */
export async function withSecondLooks<T>(
  look: () => T | Promise<T>,
  isSettled: (outcome: T) => boolean,
): Promise<T> {
  let outcome = await look();
  for (const pause of SECOND_LOOKS_MS) {
    if (isSettled(outcome)) break;
    await sleep(pause, undefined, { ref: false });
    outcome = await look();
  }
  return outcome;
}

/** Decides who may be connected, from the watched EdgeDevices and their records alone, so it works while the API is away. */
export class Logins {
  readonly #devices: Informer<EdgeDevice>;
  readonly #records: Records;
  readonly #ca: CaController;
  readonly #topics: TopicClaims;
  readonly #passwords = new PasswordChecks();
  readonly #failures = new Map<string, TokenBucket>();

  constructor(
    { devices, records, ca }: { devices: Informer<EdgeDevice>; records: Records; ca: CaController },
    onStandingChange: (device: string) => void,
  ) {
    this.#devices = devices;
    this.#records = records;
    this.#ca = ca;
    this.#topics = new TopicClaims(devices, onStandingChange);
    devices.onChange((current, previous) => {
      if (current || !previous) return;
      this.#passwords.forget(keyOf(previous));
      this.#failures.delete(keyOf(previous));
    });
  }

  /** A certificate of ours decides alone. With any other, or none, the username and password do. */
  async login(attempt: Attempt): Promise<Identity | (Cause & { device: string })> {
    const certified = this.readCertificate(attempt.certificate);
    const device =
      certified && !this.#isLentBy(certified.device, attempt.username) ? certified.device : attempt.username;
    let last: { seen: EdgeDevice | undefined; outcome: Identity | Cause } | undefined;
    let isTooMany: boolean | undefined;
    const look = async (): Promise<Identity | Cause> => {
      const seen = this.#devices.get(device);
      if (!last || last.seen !== seen)
        last = {
          seen,
          outcome: await (certified ? this.#byCertificate(certified, attempt) : this.#byPassword(attempt)),
        };
      return last.outcome;
    };
    const outcome = await withSecondLooks(
      look,
      (each) => !('reason' in each) || (isTooMany ??= this.#hasFailedTooOften(device)),
    );
    if (!('reason' in outcome)) return outcome;
    const limit = `over ${FAILED_LOGINS.burst} logins have failed, and more than ${FAILED_LOGINS.perSecond} a second`;
    return isTooMany
      ? { device, reason: 'TooManyFailedLogins', message: `${limit}; the last because ${outcome.message}` }
      : { device, ...outcome };
  }

  /** A Node that a peer has lent goes by the peer's. */
  recordOf(device: EdgeDevice): DeviceRecord {
    const { metadata, spec } = device;
    const peer = spec.borrowed && this.#devices.get(`${metadata.namespace}/${spec.borrowed.advertisement}`);
    return this.#records.of(peer ?? device);
  }

  readCertificate(certificate: X509Certificate | undefined): DeviceCertificate | undefined {
    return certificate && this.#ca.current?.read(certificate);
  }

  /** The device's topic namespace, or why it may not have a new certificate for this one. */
  mayRenew({ device: key, expiresAt, ...certified }: DeviceCertificate): string | Cause {
    const device = this.#devices.get(key);
    if (!device) return { reason: NOT_ENROLLED, message: `the EdgeDevice ${key} has been deleted` };
    const { expiredGrace } = device.spec.auth;
    const { accepted, granted, former, certifiedSince = '' } = this.recordOf(device);
    const credential = keyCredential(certified.key);
    const isKnown = accepted.includes(credential) || former.includes(credential);
    const isTooOld = certified.issuedAt <= Date.parse(certifiedSince) && !granted.includes(credential);
    if (!isKnown || isTooOld) return REVOKED;
    if (Date.now() <= expiresAt + parseDuration(expiredGrace)) return this.#standingWith(device, credential);
    const message = `its certificate expired at ${timestamp(expiresAt)}; to let it renew, raise spec.auth.expiredGrace (${expiredGrace})`;
    return { reason: 'ExpiredTooLongAgo', message };
  }

  isRetired({ device, key }: DeviceCertificate): boolean {
    const [namespace = '', name = ''] = device.split('/');
    const record = this.#records.get(deviceRecordName({ metadata: { namespace, name } }));
    return !this.#devices.get(device) && isRetired(record, keyCredential(key));
  }

  /** The topic namespace of a device that may connect, or why it may not. */
  standing(device: EdgeDevice): string | Cause {
    // Another's finalizer may keep it in the cluster for any length of time.
    if (device.metadata.deletionTimestamp)
      return { reason: 'Deleted', message: 'its EdgeDevice is being deleted' };
    if (device.spec.disabled) return { reason: 'Disabled', message: 'spec.disabled is set' };
    return device.spec.awaitingApproval ? WAITING : this.#topics.claim(device);
  }

  /** Why one who logged in earlier may no longer stay, if so. */
  objection(
    { identity, transport }: Pick<Connection, 'identity' | 'transport'>,
    device: EdgeDevice,
  ): Cause | undefined {
    const { credential = '', certificate, topicNamespace } = identity;
    const { accepted, isBarred } = this.recordOf(device);
    const standing = this.standing(device);
    if (typeof standing !== 'string') return standing;
    if (certificate && !accepted.includes(keyCredential(credential))) return REVOKED;
    if (transport === 'brokered' && isBarred) return BARRED;
    if (!certificate && transport === 'direct' && !accepted.includes(passwordCredential(credential)))
      return {
        reason: 'PasswordRemoved',
        message: 'its password was revoked, or removed from spec.auth.passwordHashes',
      };
    if (standing !== topicNamespace)
      return { reason: 'TopicsChanged', message: `its topic namespace is now "${standing}"` };
    return undefined;
  }

  /** For one who has shown a credential that is accepted, or was before. */
  #standingWith(device: EdgeDevice, credential: string): string | Cause {
    if (this.recordOf(device).accepted.includes(credential)) return this.standing(device);
    this.#records.noteWaiting(device);
    return WAITING;
  }

  #hasFailedTooOften(device: string): boolean {
    if (!this.#devices.get(device)) return false;
    const failures = this.#failures.get(device) ?? new TokenBucket(FAILED_LOGINS);
    this.#failures.set(device, failures);
    return !failures.allows();
  }

  /** A peer logs in for the Nodes that it has lent with its own certificate. */
  #isLentBy(peer: string, username: string): boolean {
    const { metadata, spec } = this.#devices.get(username) ?? {};
    return (
      spec?.borrowed !== undefined &&
      username !== peer &&
      peer === `${metadata?.namespace}/${spec.borrowed.advertisement}`
    );
  }

  #byCertificate(certified: DeviceCertificate, attempt: Attempt): Identity | Cause {
    const { username, certificate } = attempt;
    const { device, key: credential, expiresAt } = certified;
    const standing = this.mayRenew(certified);
    if (typeof standing !== 'string') return standing;
    if (this.#isLentBy(device, username) && Date.now() <= expiresAt)
      return this.#byCertificate({ ...certified, device: username }, attempt);
    if (username && username !== device)
      return {
        reason: 'WrongUsername',
        message: `the certificate is that of ${device}; give that username, or none`,
      };
    if (Date.now() > expiresAt)
      return {
        reason: 'CertificateExpired',
        message: `its certificate expired at ${timestamp(expiresAt)}, and may be renewed`,
      };
    return { device, topicNamespace: standing, credential, certificate };
  }

  async #byPassword({ username, password, isWaiting }: Attempt): Promise<Identity | Cause> {
    const device = this.#devices.get(username);
    if (!device) return UNKNOWN;
    const { accepted, former } = this.recordOf(device);
    const hashes = passwordHashesIn(union(accepted, former));
    const credential = await this.#passwords.matching(username, password, hashes, isWaiting);
    if (!credential) return WRONG_PASSWORD;
    const standing = this.#standingWith(device, passwordCredential(credential));
    return typeof standing === 'string'
      ? { device: username, topicNamespace: standing, credential }
      : standing;
  }
}
