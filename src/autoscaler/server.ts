import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { createServer, type SecureContextOptions, type Server as TlsServer } from 'node:tls';
import { Server, ServerCredentials, status, type handleUnaryCall } from '@grpc/grpc-js';
import { ProtocolError } from '../protocol/protobuf.ts';
import { printable } from '../protocol/text.ts';
import { messageOf, type Logger } from '../telemetry/logger.ts';
import type { Sources } from './groups.ts';
import { Refused } from './refused.ts';
import { providerMethods, type Method } from './methods.ts';

const SERVICE = 'clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider';
const HANDSHAKE_MS = 10_000;

export interface AutoscalerServerOptions {
  sources: Sources;
  /** Its own certificate and key, and the CA of its callers. */
  tls: SecureContextOptions;
  /** Whether what this replica knows of the cluster may be out of date. */
  isCutOff: () => boolean;
  log: Logger;
}

function codeOf(error: unknown): status {
  if (error instanceof Refused) return status[error.code];
  return error instanceof ProtocolError ? status.INVALID_ARGUMENT : status.UNAVAILABLE;
}

/** Serves the cluster autoscaler. TLS is Node's own, which can change its certificate while it listens. */
export class AutoscalerServer {
  readonly #options: AutoscalerServerOptions;
  readonly #grpc = new Server();
  readonly #tls: TlsServer;

  constructor(options: AutoscalerServerOptions) {
    this.#options = options;
    const asIs = (bytes: Uint8Array): Buffer => Buffer.from(bytes);
    for (const [name, method] of Object.entries(providerMethods(options.sources)))
      this.#grpc.register(`/${SERVICE}/${name}`, this.#handler(name, method), asIs, asIs, 'unary');
    const injector = this.#grpc.createConnectionInjector(ServerCredentials.createInsecure());
    this.#tls = createServer(
      {
        ...options.tls,
        requestCert: true,
        rejectUnauthorized: true,
        ALPNProtocols: ['h2'],
        handshakeTimeout: HANDSHAKE_MS,
      },
      (socket) => injector.injectConnection(socket),
    );
    this.#tls.on('tlsClientError', (_, socket) => socket.destroy());
  }

  useCertificates(tls: SecureContextOptions): void {
    this.#tls.setSecureContext(tls);
  }

  /** Resolves to the port. */
  async listen(address: { host: string; port: number }): Promise<number> {
    await once(this.#tls.listen(address), 'listening');
    return (this.#tls.address() as AddressInfo).port;
  }

  /** Calls that have begun are answered first. */
  close(): Promise<unknown> {
    this.#tls.close();
    return new Promise((resolve) => this.#grpc.tryShutdown(resolve));
  }

  #handler(name: string, method: Method): handleUnaryCall<Uint8Array, Uint8Array> {
    const { isCutOff, log } = this.#options;
    return ({ request }, reply) => {
      const answer = isCutOff()
        ? Promise.reject(new Error('this replica has lost the API server'))
        : method(request);
      answer.then(
        (bytes) => reply(null, bytes),
        (error: unknown) => {
          const code = codeOf(error);
          const details = printable(messageOf(error), 512);
          log[code === status.UNIMPLEMENTED ? 'debug' : 'warn'](
            { method: name, error: details },
            'refused the autoscaler',
          );
          reply({ code, details });
        },
      );
    };
  }
}
