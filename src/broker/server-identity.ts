import {
  createSecureContext,
  type SecureContext,
  type Server,
  type TlsOptions,
  type TLSSocket,
} from 'node:tls';
import { OWN_AUTHORITY_PROTOCOL } from '../protocol/join-token.ts';

export interface TlsIdentity {
  cert: string;
  key: string;
}

/** What the TLS listeners present. It can change at any time, and open connections go on. */
export class ServerIdentity {
  readonly #servers: Server[] = [];
  #supplied: TlsIdentity | undefined;
  #own: { pair: TlsIdentity; context: SecureContext } | undefined;

  /** For all but devices that have joined. */
  useSupplied(pair: TlsIdentity): void {
    this.#supplied = pair;
    this.#apply();
  }

  /** From the gateway's own authority. */
  useOwn(pair: TlsIdentity): void {
    this.#own = { pair, context: createSecureContext({ ...pair, ca: [] }) };
    this.#apply();
  }

  /** `protocol` is what the listener speaks, by its name in ALPN. */
  serve<S extends Server>(protocol: string, create: (options: TlsOptions) => S): S {
    const ownContext = (): SecureContext | undefined => this.#own?.context;
    const server = create({
      // The handshake proves that the client holds the key. Who signed it, and when, is judged at the login.
      requestCert: true,
      rejectUnauthorized: false,
      ALPNProtocols: undefined,
      ALPNCallback(this: TLSSocket, { protocols }) {
        const context = protocols.includes(OWN_AUTHORITY_PROTOCOL) && ownContext();
        if (context) (this as TLSSocket & { setKeyCert(context: SecureContext): void }).setKeyCert(context);
        return protocols.includes(protocol) ? protocol : protocols[0];
      },
    });
    // A second handshake could present another certificate than the one that was judged.
    this.#servers.push(server.prependListener('secureConnection', (socket) => socket.disableRenegotiation()));
    this.#apply();
    return server;
  }

  #apply(): void {
    for (const server of this.#servers)
      server.setSecureContext({ ...(this.#supplied ?? this.#own?.pair), ca: [] });
  }
}
