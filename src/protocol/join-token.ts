import { createHash, X509Certificate } from 'node:crypto';
import { decodeBody, encodeBody, ProtocolError, wire } from './envelope.ts';

const PREFIX = 'mt1.';
const CHECK_BYTES = 4;
const MAX_LENGTH = 16 * 1024;

/** The MQTT user that joins and renews. A device's name has a slash, so it is never this. */
export const ENROL_USER = 'motelet-enrol';
export const ENROL_TOPICS = 'motelet/enrol';
/** Only the gateway gets a server certificate for this name, so a joined device can dial it at any address. */
export const GATEWAY_NAME = 'gateway.motelet.internal';
/** A client that offers this in ALPN is shown the certificate from the gateway's CA, not a supplied one. */
export const OWN_CA_PROTOCOL = 'motelet-ca';

export interface JoinToken {
  url: string;
  /** PEM. */
  authority: string;
  id: string;
  secret: Uint8Array;
}

const checkOf = (bytes: Uint8Array): Buffer =>
  createHash('sha256').update(bytes).digest().subarray(0, CHECK_BYTES);

export function formatToken(token: JoinToken): string {
  const bytes = encodeBody(wire.JoinToken, { ...token, authority: new X509Certificate(token.authority).raw });
  return PREFIX + Buffer.concat([bytes, checkOf(bytes)]).toString('base64url');
}

/** Takes one that a mail program has wrapped, too. Throws a ProtocolError that does not quote it. */
export function parseToken(text: string): JoinToken {
  const compact = text.replace(/\s/g, '');
  if (!compact.startsWith(PREFIX) || compact.length > MAX_LENGTH)
    throw new ProtocolError(
      `that is not a join token, which begins with "${PREFIX}"; "motelet token create" gives one`,
    );
  const all = Buffer.from(compact.slice(PREFIX.length), 'base64url');
  const bytes = all.subarray(0, -CHECK_BYTES);
  try {
    if (!checkOf(bytes).equals(all.subarray(-CHECK_BYTES))) throw new Error('its checksum is wrong');
    const { url, authority, id, secret } = decodeBody(wire.JoinToken, bytes);
    if (!/^(mqtts|wss):$/.test(new URL(url).protocol)) throw new Error('its URL has no TLS');
    return { url, id, secret, authority: new X509Certificate(authority).toString() };
  } catch (cause) {
    throw new ProtocolError('the join token is damaged or cut short; copy all of it again', { cause });
  }
}
