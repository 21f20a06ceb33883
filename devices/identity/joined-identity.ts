import { createPublicKey } from 'node:crypto';
import { decodeBody, MsgKind, wire } from '../../src/protocol/envelope.ts';
import type { JoinToken } from '../../src/protocol/join-token.ts';
import { printable } from '../../src/protocol/text.ts';
import { AWAITING_APPROVAL, NOT_ENROLLED } from '../../src/protocol/vocabulary.ts';
import type { DeviceLog, Message } from '../client/device.ts';
import { isDistrust, type Route } from '../client/dial.ts';
import { GiveUp, NotYet, type Credentials, type Login } from '../client/uplink.ts';
import { enrol, trustingOnly } from './enrol.ts';
import type { Enrolled, IdentityFile } from './identity-file.ts';

/** Someone is probably about to approve a device that has only just begun to wait. */
const APPROVAL_POLL = { minMs: 1000, fractionOfWait: 0.1 };

export interface JoinOptions {
  file: IdentityFile;
  token: JoinToken | undefined;
  /** The name to ask for. */
  name: string;
  peer?: boolean;
  /** Overrides the address that it joined at. */
  url: string | undefined;
  proxyFor: (url: string) => URL | undefined;
  log: DeviceLog;
  /** The gateway has said why it keeps the device out. */
  onRefusal?: (reason: string) => void;
}

/** The credentials of a device that has, or is about to get, a certificate. */
export class JoinedIdentity implements Credentials {
  onRetired: Credentials['onRetired'];
  readonly #options: JoinOptions;
  #token: JoinToken | undefined;
  #wasRefused = false;
  #waitingSince: number | undefined;

  constructor(options: JoinOptions) {
    this.#options = options;
    this.#token = options.token?.id === options.file.enrolled?.tokenId ? undefined : options.token;
  }

  async login(signal: AbortSignal): Promise<Login> {
    const { file } = this.#options;
    if (!file.enrolled) await this.#join(this.#token as JoinToken, signal);
    else if (this.#wasRefused) await this.#renew(file.enrolled, signal);
    this.#wasRefused = false;
    this.#waitingSince = undefined;
    const enrolled = file.enrolled as Enrolled;
    return { ...this.#routeOf(enrolled), device: enrolled.device, topicNamespace: enrolled.topicNamespace };
  }

  /** For a peer, the credentials of one of the Nodes that it has lent. They are never renewed by themselves. */
  lentAs(node: Pick<Login, 'device' | 'topicNamespace'>): Credentials {
    return { login: () => ({ ...this.#routeOf(this.#options.file.enrolled as Enrolled), ...node }) };
  }

  refused(): void {
    this.#wasRefused = true;
  }

  /** A token that was needed only for its address must not undo a later revocation. */
  accepted(): void {
    const { file, log } = this.#options;
    try {
      if (this.#token) file.moveTo(this.#token.url);
    } catch (error) {
      log.warn("the gateway's address was not stored", { error: (error as Error).message });
    }
    this.#token = undefined;
  }

  /** Serves IDENTITY_PUT. */
  readonly put = (body: Uint8Array): Message => {
    const { file } = this.#options;
    file.store(file.enrolled as Enrolled, decodeBody(wire.DeviceIdentity, body));
    return { kind: MsgKind.DONE };
  };

  #routeOf({
    url: own,
    authority,
    key,
    certificate,
  }: Pick<Enrolled, 'url' | 'authority'> & Partial<Enrolled>): Route {
    const { url = this.#token?.url ?? own, proxyFor } = this.#options;
    return { url, proxy: proxyFor(url), tls: { ...trustingOnly(authority), key, cert: certificate } };
  }

  async #join(token: JoinToken, signal: AbortSignal): Promise<void> {
    const { file, name, peer, log } = this.#options;
    const key = file.joiningKey();
    const publicKey = createPublicKey(key).export({ type: 'spki', format: 'der' });
    const reply = await enrol(
      this.#routeOf(token),
      { tokenId: token.id, tokenSecret: token.secret, publicKey, name, peer },
      signal,
    );
    if (reply.final) {
      this.#token = undefined;
      // One with an identity has pods to look after, and may yet be let in again.
      if (!file.enrolled)
        throw new GiveUp(`the gateway refused to enrol this device: ${printable(reply.message, 500)}`);
    }
    if (reply.identity) {
      file.store({ url: token.url, tokenId: token.id, key }, reply.identity);
      this.#token = undefined;
      log.info('joined', { device: printable(reply.identity.device, 200) });
    }
    this.#check(reply);
  }

  /** The answer also says why the login was refused, which MQTT cannot. */
  async #renew(enrolled: Enrolled, signal: AbortSignal): Promise<void> {
    const { file, log } = this.#options;
    const token = this.#token;
    const reply = await enrol(this.#routeOf(enrolled), {}, signal).catch((error: Error) =>
      token && isDistrust(error.cause) ? undefined : Promise.reject(error),
    );
    if (reply?.retired) await this.onRetired?.();
    if (!reply || (token && reply.refusal === NOT_ENROLLED)) return this.#join(token as JoinToken, signal);
    this.#check(reply);
    try {
      file.store(enrolled, reply.identity);
    } catch (error) {
      log.warn('the new certificate was not stored', { error: (error as Error).message });
    }
  }

  #check({ refusal, message }: wire.EnrolReply): void {
    if (!refusal) return;
    this.#wasRefused = true;
    this.#options.onRefusal?.(refusal);
    const problem = `the gateway refuses this device: ${printable(message, 500)}`;
    if (refusal !== AWAITING_APPROVAL) throw new Error(problem);
    const waitedMs = performance.now() - (this.#waitingSince ??= performance.now());
    throw new NotYet(problem, Math.max(APPROVAL_POLL.minMs, waitedMs * APPROVAL_POLL.fractionOfWait));
  }
}
