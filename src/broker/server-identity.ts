import type { Socket } from 'node:net';
import type { Server, TlsOptions } from 'node:tls';
import { OWN_CA_PROTOCOL } from '../protocol/join-token.ts';
import { peekProtocols } from '../protocol/client-hello.ts';

export interface TlsIdentity {
  cert: string;
  key: string;
}

/** What the TLS listeners present. It can change at any time, and open connections go on. */
export class ServerIdentity {
  readonly #servers: { usual: Server; own: Server }[] = [];
  #supplied: TlsIdentity | undefined;
  #own: TlsIdentity | undefined;

  /** For all but devices that have joined. */
  useSupplied(pair: TlsIdentity): void {
    this.#supplied = pair;
    this.#apply();
  }

  /** From the gateway's own CA. */
  useOwn(pair: TlsIdentity): void {
    this.#own = pair;
    this.#apply();
  }

  /**
   * Returns what takes a new socket. `protocol` is what the listener speaks, by its name in ALPN.
   * Each certificate has a server of its own: in TLS 1.2, OpenSSL has chosen the type of key before it looks at ALPN.
   */
  serve(protocol: string, create: (options: TlsOptions) => Server): (socket: Socket) => void {
    const createOne = (): Server =>
      create({
        // The handshake proves that the client holds the key. Who signed it, and when, is judged at the login.
        requestCert: true,
        rejectUnauthorized: false,
        ALPNProtocols: undefined,
        ALPNCallback: ({ protocols }) => (protocols.includes(protocol) ? protocol : protocols[0]),
        // A second handshake could present another certificate than the one that was judged.
      }).prependListener('secureConnection', (socket) => socket.disableRenegotiation());
    const usual = createOne();
    const own = createOne();
    this.#servers.push({ usual, own });
    this.#apply();
    return (socket) => {
      if (!this.#supplied) return void usual.emit('connection', socket);
      peekProtocols(socket, (offered) =>
        (offered.includes(OWN_CA_PROTOCOL) ? own : usual).emit('connection', socket),
      );
    };
  }

  #apply(): void {
    for (const { usual, own } of this.#servers) {
      usual.setSecureContext({ ...(this.#supplied ?? this.#own), ca: [] });
      own.setSecureContext({ ...(this.#own ?? this.#supplied), ca: [] });
    }
  }
}
