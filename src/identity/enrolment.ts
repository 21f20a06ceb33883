import { createPublicKey, type KeyObject, type X509Certificate } from 'node:crypto';
import type { Attempt, OneReply } from '../broker/connection.ts';
import { ApiError } from '../kube/errors.ts';
import { keyOf } from '../kube/objects.ts';
import { decodeBody, encodeBody, ProtocolError, wire } from '../protocol/envelope.ts';
import { ENROL_TOPICS } from '../protocol/join-token.ts';
import { defaultTopicNamespace, NOT_ENROLLED } from '../protocol/vocabulary.ts';
import { isDeviceName } from '../resources/names.ts';
import { messageOf, type Logger } from '../telemetry/logger.ts';
import type { CaController } from './ca-controller.ts';
import { fingerprintOf } from './ca.ts';
import type { Joins } from './joins.ts';
import type { Logins } from './logins.ts';
import { TokenRefused } from './token-uses.ts';
import type { Cause } from '../formats/cause.ts';
import type { IssuedIdentity } from '../session/certificates.ts';

type Outcome = {
  identity?: IssuedIdentity;
  refusal?: Cause;
  final?: boolean;
  retired?: boolean;
  device?: string;
};

const FOREIGN: Cause = {
  reason: NOT_ENROLLED,
  message: "the certificate is not from this gateway's CA",
};
const UNAVAILABLE: Cause = {
  reason: 'Unavailable',
  message: 'the gateway cannot enrol devices now; its log says why',
};

export interface EnrolmentOptions {
  ca: CaController;
  logins: Logins;
  joins: Joins;
  lifetimeMs: number;
  log: Logger;
}

function readPublicKey(der: Uint8Array): KeyObject {
  try {
    const given = createPublicKey({ key: Buffer.from(der), format: 'der', type: 'spki' });
    // By way of JWK, so that one key has one encoding, and so one fingerprint.
    if (given.asymmetricKeyDetails?.namedCurve === 'prime256v1')
      return createPublicKey({ key: given.export({ format: 'jwk' }), format: 'jwk' });
  } catch {
    // It gets the same answer as a key of another kind.
  }
  throw new ProtocolError('the public key must be ECDSA P-256, in DER');
}

/** Gives certificates to devices that join, and to those that cannot log in with the one that they have. */
export class Enrolment {
  readonly #options: EnrolmentOptions;

  constructor(options: EnrolmentOptions) {
    this.#options = options;
  }

  /** Never rejects. */
  async answer({ password, certificate, isSecure, address }: Attempt): Promise<OneReply> {
    const serve = async (): Promise<Outcome> => {
      if (!isSecure) throw new ProtocolError('enrolling takes TLS; dial mqtts or wss');
      const request = decodeBody(wire.EnrolRequest, password);
      return request.tokenId ? this.#join(request, address) : this.#renew(certificate);
    };
    const { identity, refusal, final, retired, device } = await serve().catch((error: unknown) =>
      this.#explain(error),
    );
    const payload = encodeBody(wire.EnrolReply, {
      identity,
      final,
      retired,
      refusal: refusal?.reason,
      message: refusal?.message,
    });
    return { topicNamespace: ENROL_TOPICS, payload, refusal: refusal && { ...refusal, device } };
  }

  /** A new certificate for a key that the caller has found good. */
  async identityFor(device: string, key: KeyObject, topicNamespace: string): Promise<IssuedIdentity> {
    const {
      ca: { current },
      lifetimeMs,
    } = this.#options;
    if (!current) throw new Error('there is no CA');
    return {
      device,
      topicNamespace,
      authority: current.anchor,
      certificate: await current.deviceCertificate(device, key, lifetimeMs),
    };
  }

  async #join(
    { tokenId, tokenSecret, publicKey, name, peer }: wire.EnrolRequest,
    address: string,
  ): Promise<Outcome> {
    const { joins, logins, log } = this.#options;
    const token = await joins.tokenFor(tokenId, tokenSecret);
    if (peer !== (token.spec.peer ?? false))
      throw new TokenRefused(
        'WrongKind',
        peer
          ? 'that token is for a device; ask for one made with --peer'
          : 'that token is for "motelet share", not for a device',
      );
    const key = readPublicKey(publicKey);
    if (!isDeviceName(name)) throw new ProtocolError('a name is up to 63 of a-z, 0-9, "-" and "."');
    const joined = await joins.join(token, fingerprintOf(key), name);
    const device = keyOf(joined);
    const standing = logins.standing(joined);
    log.info({ device, token: tokenId, address }, 'a device has joined');
    const isWelcome = typeof standing === 'string';
    const identity = await this.identityFor(
      device,
      key,
      isWelcome ? standing : defaultTopicNamespace(device),
    );
    return { device, identity, refusal: isWelcome ? undefined : standing };
  }

  async #renew(certificate: X509Certificate | undefined): Promise<Outcome> {
    const { logins } = this.#options;
    const certified = logins.readCertificate(certificate);
    if (!certificate || !certified) return { refusal: FOREIGN };
    const { device } = certified;
    const standing = logins.mayRenew(certified);
    if (typeof standing !== 'string')
      return { device, refusal: standing, retired: logins.isRetired(certified) || undefined };
    return { device, identity: await this.identityFor(device, certificate.publicKey, standing) };
  }

  #explain(error: unknown): Outcome {
    if (error instanceof TokenRefused)
      return { refusal: { reason: error.reason, message: error.message }, final: true };
    if (error instanceof ProtocolError)
      return { refusal: { reason: 'BadEnrolment', message: error.message }, final: true };
    this.#options.log.warn(
      { error: messageOf(error), status: error instanceof ApiError ? error.status : undefined },
      'a device could not enrol',
    );
    return { refusal: UNAVAILABLE };
  }
}
