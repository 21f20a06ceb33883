import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { TLSSocket } from 'node:tls';
import { RequestError, type ClusterApi } from '../backend.ts';
import type { Limits } from '../limits.ts';
import { HttpError } from '../error-response.ts';
import { ReviewCache, type Decision } from './review-cache.ts';

export interface Caller {
  username: string;
  uid?: string;
  groups?: string[];
  extra?: Record<string, string[]>;
}

interface Handshake {
  clientCa: string | undefined;
  hasCertificate: boolean;
  verified?: { caller: Caller; expiresAt: number };
}

/** Finds out who is calling: by client certificate, else by bearer token. */
export class Authenticator {
  /** The bundle that new connections are verified against; undefined until it has been read. */
  clientCa: string | undefined;
  readonly #api: ClusterApi;
  readonly #limits: Limits;
  readonly #tokens: ReviewCache<Caller | undefined>;
  readonly #handshakes = new WeakMap<object, Handshake>();

  constructor(api: ClusterApi, limits: Limits) {
    this.#api = api;
    this.#limits = limits;
    this.#tokens = new ReviewCache(limits);
  }

  /** Reads the certificate once per connection, because that costs more than most requests. */
  noteHandshake(socket: TLSSocket): void {
    // A resumed TLS 1.3 session counts as `authorized` even if it never had a certificate.
    const { subject, valid_to } = socket.getPeerCertificate();
    const handshake: Handshake = { clientCa: this.clientCa, hasCertificate: subject !== undefined };
    const username = [subject?.CN ?? []].flat().at(-1);
    if (socket.authorized && this.clientCa && username) {
      const groups = [subject.O ?? [], 'system:authenticated'].flat();
      handshake.verified = { caller: { username, groups }, expiresAt: Date.parse(valid_to) };
    }
    this.#handshakes.set(socket, handshake);
  }

  /** Whether the connection was judged by another CA than today's, and so should not be kept. */
  isOutdated(request: IncomingMessage): boolean {
    return this.#handshakes.get(request.socket)?.clientCa !== this.clientCa;
  }

  async identify(request: IncomingMessage): Promise<Caller> {
    const handshake = this.#handshakes.get(request.socket);
    if (handshake?.verified && handshake.verified.expiresAt > Date.now()) return handshake.verified.caller;
    const token = /^bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
    if (token) {
      const key = createHash('sha256').update(token).digest('base64');
      const caller = await this.#tokens.get(key, () => this.#review(token));
      if (caller) return caller;
    } else if (handshake?.hasCertificate && handshake.clientCa === undefined) {
      throw new RequestError('unavailable', "the gateway has not yet read the cluster's client CA");
    }
    throw new HttpError(401, 'Unauthorized');
  }

  async #review(token: string): Promise<Decision<Caller | undefined>> {
    const { status } = await this.#api.create<{ status?: { authenticated?: boolean; user?: Caller } }>(
      '/apis/authentication.k8s.io/v1/tokenreviews',
      { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenReview', spec: { token } },
    );
    return status?.authenticated
      ? { value: status.user, keepMs: this.#limits.tokenCacheMs }
      : { value: undefined, keepMs: this.#limits.denyCacheMs };
  }
}
