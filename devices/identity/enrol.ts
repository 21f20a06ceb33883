import { checkServerIdentity, type ConnectionOptions } from 'node:tls';
import { decodeBody, encodeBody, wire } from '../../src/protocol/envelope.ts';
import { ENROL_TOPICS, ENROL_USER, GATEWAY_NAME, OWN_CA_PROTOCOL } from '../../src/protocol/join-token.ts';
import { describeFailure, dial, type Route } from '../client/dial.ts';

const ANSWER_MS = 40_000;

/** Trusts only the gateway of this CA, at whatever address. Verification is OpenSSL's, in full. */
export function trustingOnly(authority: string): ConnectionOptions {
  return {
    ca: authority,
    checkServerIdentity: (_host, certificate) => checkServerIdentity(GATEWAY_NAME, certificate),
    ALPNProtocols: [OWN_CA_PROTOCOL, 'mqtt', 'http/1.1'],
  };
}

/** One question to the gateway, on a connection of its own. */
export async function enrol(
  route: Route,
  request: wire.EnrolRequest.$Properties,
  signal: AbortSignal,
): Promise<wire.EnrolReply> {
  const password = Buffer.from(encodeBody(wire.EnrolRequest, request));
  const client = await dial(route, { clientId: ENROL_USER, username: ENROL_USER, password }, signal);
  let giveUp = (): void => {};
  const deadline = setTimeout(() => giveUp(), ANSWER_MS);
  try {
    const answer = await new Promise<Buffer>((resolve, reject) => {
      giveUp = () => reject(new Error('the gateway did not answer'));
      signal.addEventListener('abort', giveUp);
      client.on('error', (cause) => reject(new Error(describeFailure(cause), { cause })));
      client.on('close', () => reject(new Error('the connection closed')));
      client.on('connect', () => client.subscribe(`${ENROL_TOPICS}/cmd`));
      client.on('message', (_, payload) => resolve(payload));
    });
    return decodeBody(wire.EnrolReply, answer);
  } finally {
    clearTimeout(deadline);
    signal.removeEventListener('abort', giveUp);
    client.end(true);
  }
}
