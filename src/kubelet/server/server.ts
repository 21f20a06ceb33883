import { X509Certificate } from 'node:crypto';
import { once, setMaxListeners } from 'node:events';
import { STATUS_CODES, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import type { KeyPair } from '../../pki/certificates.ts';
import { messageOf } from '../../telemetry/logger.ts';
import type { Telemetry } from '../../telemetry/telemetry.ts';
import { Authenticator } from '../access/authenticator.ts';
import { Authorizer } from '../access/authorizer.ts';
import { followClientCa } from '../access/client-ca.ts';
import { RequestError, type ClusterApi, type KubeletBackend } from '../backend.ts';
import type { Call } from '../call.ts';
import { Endpoints } from './endpoints.ts';
import { LIMITS, type Limits } from '../limits.ts';
import { asStatus, errorResponseFor } from '../error-response.ts';
import { routeOf } from '../route.ts';
import { ServingCertificate, type CertificateSource } from './serving-certificate.ts';
import { linger } from '../stall.ts';

export type { CertificateSource };

export interface KubeletServerOptions {
  host: string;
  port: number;
  certificate: CertificateSource;
  /** The address that Nodes publish, and so the one that the certificate names. */
  advertiseAddress: string;
  api: ClusterApi;
  backend: KubeletBackend;
  telemetry: Telemetry;
  limits?: Partial<Limits>;
  /** Told the SHA-256 fingerprint of each certificate that it serves. */
  onCertificate?: (fingerprint: string) => void;
}

/** The kubelet's HTTPS API, on one port for all nodes. Call `listen`, then `run`. */
export class KubeletServer {
  readonly #options: KubeletServerOptions;
  readonly #limits: Limits;
  readonly #authenticator: Authenticator;
  readonly #endpoints: Endpoints;
  readonly #certificate: ServingCertificate;
  readonly #server: Server;
  readonly #sockets = new Set<Socket>();
  readonly #calls = new Map<Call, Promise<void>>();
  #pair: KeyPair | undefined;
  #shutdown: Error | undefined;

  constructor(options: KubeletServerOptions) {
    const { api, advertiseAddress, telemetry } = options;
    const limits = { ...LIMITS, ...options.limits };
    this.#options = options;
    this.#limits = limits;
    this.#authenticator = new Authenticator(api, limits);
    this.#endpoints = new Endpoints(options.backend, this.#authenticator, new Authorizer(api, limits));
    this.#certificate = new ServingCertificate({
      source: options.certificate,
      advertiseAddress,
      api,
      limits,
      log: telemetry.log,
      use: (pair) => this.#secure(pair, this.#authenticator.clientCa),
    });
    this.#server = this.#createServer();
  }

  /** Resolves to the bound port. */
  async listen(): Promise<number> {
    const { host, port, telemetry } = this.#options;
    await this.#certificate.useFirst();
    await once(this.#server.listen(port, host), 'listening');
    this.#server.on('error', (error) => telemetry.log.error({ error: error.message }, 'kubelet port failed'));
    return (this.#server.address() as AddressInfo).port;
  }

  /** Keeps the certificates current. On abort, fails open streams with a reason and waits for their end. */
  async run(signal: AbortSignal): Promise<void> {
    const { api, telemetry } = this.#options;
    await Promise.all([
      this.#certificate.keepCurrent(signal),
      followClientCa(
        { api, log: telemetry.log, limits: this.#limits },
        (clientCa) => this.#secure(this.#pair, clientCa),
        signal,
      ),
    ]);
    await this.#close();
  }

  /** For a supplied certificate that has been replaced. Open streams go on. */
  useCertificate(pair: KeyPair): void {
    this.#secure(pair, this.#authenticator.clientCa);
  }

  #createServer(): Server {
    const { requestMs, idleConnectionMs, connections } = this.#limits;
    const server = createServer({
      // Callers with a token have no certificate, so the verdict is read per request.
      requestCert: true,
      rejectUnauthorized: false,
      noDelay: true,
      keepAlive: true,
      keepAliveInitialDelay: idleConnectionMs,
      // As a kubelet: an exec's command is in its URL.
      maxHeaderSize: 1024 * 1024,
      handshakeTimeout: requestMs,
      headersTimeout: requestMs,
      requestTimeout: requestMs,
      keepAliveTimeout: idleConnectionMs,
    });
    server.maxConnections = connections;
    return server
      .on('connection', (socket: Socket) => {
        this.#sockets.add(socket);
        socket.once('close', () => this.#sockets.delete(socket));
      })
      .prependListener('secureConnection', (socket) => {
        // A second handshake could present another certificate than the one that was judged.
        socket.disableRenegotiation();
        this.#authenticator.noteHandshake(socket);
      })
      .on('request', (request, response) => this.#begin(request, (call) => this.#serve(response, call)))
      .on('upgrade', (request, socket, head) => {
        socket.on('error', () => socket.destroy()).unshift(head);
        this.#begin(request, (call) => this.#serveUpgrade(request, call));
      });
  }

  #secure(pair: KeyPair | undefined, clientCa: string | undefined): void {
    // Without a list, even an empty one, Node would trust the public web's CAs.
    this.#server.setSecureContext({ ...pair, ca: clientCa ? [clientCa] : [] });
    if (clientCa !== this.#authenticator.clientCa) this.#server.closeIdleConnections();
    if (pair && pair !== this.#pair)
      this.#options.onCertificate?.(new X509Certificate(pair.cert).fingerprint256);
    this.#pair = pair;
    this.#authenticator.clientCa = clientCa;
  }

  #begin({ socket }: IncomingMessage, serve: (call: Call) => Promise<void>): void {
    const { log, faults } = this.#options.telemetry;
    const sender = socket.remoteAddress ?? 'unknown';
    const controller = new AbortController();
    // Each forwarded connection listens.
    setMaxListeners(0, controller.signal);
    const call: Call = {
      limits: this.#limits,
      log,
      signal: controller.signal,
      abort: (reason) => controller.abort(reason),
      fault: (kind, detail) => faults.report(kind, sender, detail),
    };
    if (this.#shutdown) call.abort(this.#shutdown);
    const served = serve(call).catch((error) => {
      log.error({ error: messageOf(error) }, 'kubelet request could not be answered');
      socket.destroy();
    });
    this.#calls.set(
      call,
      served.finally(() => this.#calls.delete(call)),
    );
  }

  async #serve(response: ServerResponse, call: Call): Promise<void> {
    const route = routeOf(response.req, false);
    const { socket } = response.req;
    // On the socket, because a response that waits behind a pipelined one is never told.
    const gone = (): void => call.abort(new Error('the caller has gone'));
    socket.once('close', gone);
    if (this.#authenticator.isOutdated(response.req)) response.setHeader('connection', 'close');
    try {
      await this.#endpoints.serve(route, response, call);
    } catch (error) {
      const { status, headers, body } = errorResponseFor(error, call, route.kind === 'logs');
      if (status === 401) response.setHeader('connection', 'close');
      response.writeHead(status, headers).end(body);
    } finally {
      socket.off('close', gone);
    }
  }

  async #serveUpgrade(request: IncomingMessage, call: Call): Promise<void> {
    try {
      await this.#endpoints.serveUpgrade(routeOf(request, true), request, call);
    } catch (error) {
      const { status, headers, body } = asStatus(errorResponseFor(error, call, false));
      const lines = Object.entries({ ...headers, connection: 'close' }).map(
        (pair) => `${pair.join(': ')}\r\n`,
      );
      request.socket
        .resume()
        .end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${lines.join('')}\r\n${body}`);
      await linger(request.socket, this.#limits.requestMs);
    }
  }

  async #close(): Promise<void> {
    this.#shutdown = new RequestError('unavailable', 'the gateway is shutting down');
    const closed = new Promise((resolve) => this.#server.close(resolve));
    const deadline = setTimeout(() => {
      for (const socket of this.#sockets) socket.destroy();
    }, this.#limits.shutdownMs);
    for (const call of this.#calls.keys()) call.abort(this.#shutdown);
    await Promise.all(this.#calls.values());
    this.#server.closeIdleConnections();
    await closed;
    clearTimeout(deadline);
    await Promise.all(this.#calls.values());
  }
}
