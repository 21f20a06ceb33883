import { setMaxListeners } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Registry } from 'prom-client';
import { hostOf } from '../formats/url-host.ts';
import { ApiMetrics } from './api-metrics.ts';
import type { Credentials } from './credentials.ts';
import { refusal } from './errors.ts';
import { RestoreDetector } from './restores.ts';
import { Semaphore, type Priority } from './semaphore.ts';

const IN_FLIGHT = 32;
const REQUEST_SILENCE_MS = 30_000;
const THROTTLED_ATTEMPTS = 8;
const PATCH_TYPES = {
  apply: 'application/apply-patch+yaml',
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
};

interface Request {
  method: string;
  path: string;
  body?: object;
  contentType?: string;
  priority?: Priority;
  accept?: string;
  headers?: http.OutgoingHttpHeaders;
  signal?: AbortSignal;
}

export interface StreamOptions {
  /** The connection is given up when nothing has arrived for this long. */
  silenceMs: number;
  signal?: AbortSignal;
  accept?: string;
}

/** Not stream/consumers, whose iterator and decoder are a good part of a small request's cost. */
function text(response: http.IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  return new Promise((resolve, reject) => {
    response.on('data', (chunk: Buffer) => chunks.push(chunk)).on('error', reject);
    response.on('end', () => resolve(Buffer.concat(chunks).toString()));
  });
}

/** JSON requests to the API server. A refusal rejects with an ApiError; 429 is retried first. */
export class KubeClient {
  /** Asked just before each write leaves, which then fails. Leases and questions to the API server are let through. */
  isFenced = (): boolean => false;
  /** Shared by the watches that use this client. */
  restores = new RestoreDetector();
  readonly #credentials: Credentials;
  readonly #hostname: string;
  readonly #semaphore = new Semaphore(IN_FLIGHT);
  readonly #closing = new AbortController();
  readonly #metrics: ApiMetrics;

  constructor(credentials: Credentials, metrics?: Registry) {
    this.#credentials = credentials;
    this.#hostname = hostOf(credentials.server);
    setMaxListeners(0, this.#closing.signal);
    this.#metrics = new ApiMetrics(this.#semaphore, metrics);
  }

  get server(): string {
    return this.#credentials.server.origin;
  }

  get<T>(path: string, accept?: string, signal?: AbortSignal): Promise<T> {
    return this.#request({ method: 'GET', path, accept, signal });
  }

  create<T>(path: string, body: object, priority?: Priority): Promise<T> {
    return this.#request({ method: 'POST', path, body, priority });
  }

  replace<T>(path: string, body: object): Promise<T> {
    return this.#request({ method: 'PUT', path, body });
  }

  patch<T>(path: string, type: keyof typeof PATCH_TYPES, body: object, priority?: Priority): Promise<T> {
    return this.#request({ method: 'PATCH', path, body, contentType: PATCH_TYPES[type], priority });
  }

  delete<T>(path: string, options: { gracePeriodSeconds?: number; preconditions?: object } = {}): Promise<T> {
    return this.#request({ method: 'DELETE', path, body: options });
  }

  /** A long GET, such as a watch. It does not count as a request in flight. */
  async stream(path: string, options: StreamOptions): Promise<http.IncomingMessage> {
    const response = await this.#send({ method: 'GET', path, accept: options.accept }, options);
    if (response.statusCode !== 200) throw refusal(response, await text(response));
    return response;
  }

  /** Switches to SPDY, and resolves to the socket. */
  async upgrade(path: string, protocol: string): Promise<Socket> {
    const headers = { connection: 'Upgrade', upgrade: 'SPDY/3.1', 'x-stream-protocol-version': protocol };
    const response = await this.#send({ method: 'POST', path, headers }, { silenceMs: REQUEST_SILENCE_MS });
    if (response.statusCode !== 101) throw refusal(response, await text(response));
    return response.socket.setTimeout(0);
  }

  /** Fails what is in flight, and all later requests. */
  close(): void {
    this.#closing.abort(new Error('the API client is closed'));
    this.#credentials.close();
  }

  async #request<T>(request: Request): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      const { response, body } = await this.#semaphore.use(request.priority ?? 'normal', async () => {
        const response = await this.#send(request, { silenceMs: REQUEST_SILENCE_MS, signal: request.signal });
        return { response, body: await text(response) };
      });
      const status = response.statusCode ?? 0;
      if (status < 300) return JSON.parse(body) as T;
      // For an eviction it is the answer of a disruption budget.
      const isThrottled = status === 429 && !request.path.endsWith('/eviction');
      if (!isThrottled || attempt === THROTTLED_ATTEMPTS) throw refusal(response, body);
      const seconds = Math.min(Number(response.headers['retry-after']) || 1, 10);
      await sleep(seconds * 1000 * (1 + Math.random() / 2), undefined, { signal: this.#closing.signal });
    }
  }

  async #send(request: Request, { silenceMs, signal }: StreamOptions): Promise<http.IncomingMessage> {
    const { server } = this.#credentials;
    const { headers, ...connection } = await this.#credentials.requestOptions();
    this.#closing.signal.throwIfAborted();
    if (
      request.method !== 'GET' &&
      request.priority !== 'lease' &&
      !request.path.endsWith('reviews') &&
      this.isFenced()
    )
      throw new Error("this replica's Lease has lapsed, so another may have taken its place");
    const ended = this.#metrics.begin(request.method);
    // With a string, Node.js would encode the headers' bytes as UTF-8 once more.
    const body = request.body && Buffer.from(JSON.stringify(request.body));
    const outgoing = (server.protocol === 'http:' ? http : https).request({
      ...connection,
      hostname: this.#hostname,
      port: server.port,
      method: request.method,
      path: server.pathname.replace(/\/$/, '') + request.path,
      timeout: silenceMs,
      signal,
      headers: {
        ...(headers as http.OutgoingHttpHeaders),
        accept: request.accept ?? 'application/json',
        'user-agent': 'motelet',
        ...request.headers,
        ...(body && {
          'content-type': request.contentType ?? 'application/json',
          'content-length': body.length,
        }),
      },
    });
    return new Promise((resolve, reject) => {
      let incoming: http.IncomingMessage | undefined;
      outgoing.on('timeout', () => {
        (incoming ?? outgoing).destroy(new Error(`no answer for ${silenceMs / 1000} s`));
        this.#credentials.dropIdleConnections();
      });
      outgoing.on('error', (error) => {
        if (!incoming) ended(0);
        reject(error);
      });
      outgoing.on('response', (response) => {
        incoming = response;
        ended(response.statusCode ?? 0);
        if (response.statusCode === 401) this.#credentials.invalidate();
        resolve(response);
      });
      outgoing.on('upgrade', (response, socket, head) => {
        socket.unshift(head);
        outgoing.emit('response', response);
      });
      outgoing.end(body);
    });
  }
}
