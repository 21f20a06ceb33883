import { existsSync } from 'node:fs';
import http from 'node:http';
import { Socket } from 'node:net';
import { text } from 'node:stream/consumers';

/** What we use has not changed since 1.41. Newer engines refuse versions below this one. */
const NEWEST_API = 1.44;
const PING_MS = 10_000;
const CALL_MS = 120_000;

/** The engine cannot be reached. A request that was under way may or may not have taken effect. */
export class EngineDown extends Error {}

/** The engine refused. */
export class EngineError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** For `catch`: makes "no such thing" undefined. */
export function unlessFound(error: unknown): undefined {
  if (error instanceof EngineError && error.status === 404) return undefined;
  throw error;
}

export interface EngineRequest {
  method?: 'GET' | 'POST' | 'DELETE';
  path: string;
  query?: Record<string, string>;
  /** A Buffer goes as it is, anything else as JSON. */
  body?: object;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export function defaultSockets({ DOCKER_HOST, CONTAINER_HOST, XDG_RUNTIME_DIR } = process.env): string[] {
  const named = [CONTAINER_HOST, DOCKER_HOST].flatMap((url) => /^unix:\/\/(.+)/.exec(url ?? '')?.[1] ?? []);
  const directories = XDG_RUNTIME_DIR ? ['/run', XDG_RUNTIME_DIR] : ['/run'];
  return [...named, ...directories.flatMap((run) => [`${run}/podman/podman.sock`, `${run}/docker.sock`])];
}

async function refusalOf(response: http.IncomingMessage): Promise<EngineError> {
  const body = await text(response).catch(() => '');
  const status = response.statusCode ?? 0;
  try {
    return new EngineError(status, (JSON.parse(body) as { message?: string }).message ?? body);
  } catch {
    return new EngineError(status, body.trim() || `status ${status}`);
  }
}

/** The Docker Engine API, which Podman serves too, over a Unix socket. */
export class EngineClient {
  isPodman = false;
  /** Once one has answered we keep to it: another engine would not know our containers. */
  #sockets: string[];
  #prefix: string | undefined;

  constructor(sockets: string[]) {
    this.#sockets = sockets;
  }

  /** Rejects with EngineDown. */
  async ping(): Promise<void> {
    const present = this.#sockets.filter((socket) => existsSync(socket));
    let problem = new EngineDown(
      `no container engine at ${this.#sockets.join(' or ')}; start Podman's or Docker's service, or name its socket with --engine`,
    );
    for (const socket of present) {
      try {
        const answer = await this.#send(socket, { path: '/_ping', signal: AbortSignal.timeout(PING_MS) });
        const { headers } = (answer as http.IncomingMessage).resume();
        this.#sockets = [socket];
        this.isPodman = 'libpod-api-version' in headers;
        this.#prefix = `/v${Math.min(Number(headers['api-version']) || NEWEST_API, NEWEST_API).toFixed(2)}`;
        return;
      } catch (cause) {
        problem = cause instanceof EngineDown ? cause : new EngineDown(`${socket} is not a container engine`);
      }
    }
    this.#prefix = undefined;
    throw problem;
  }

  /** Resolves to the JSON answer. Rejects with EngineDown or EngineError. */
  async call<Answer = void>(request: EngineRequest): Promise<Answer> {
    const response = await this.open({ signal: AbortSignal.timeout(CALL_MS), ...request });
    const body = await text(response).catch(() => {
      throw new EngineDown('the container engine broke off its answer');
    });
    // By its first character, because Podman calls its stats plain text.
    const isJson = /^[[{]/.test(body) && !(request.body instanceof Buffer);
    return (isJson ? JSON.parse(body) : undefined) as Answer;
  }

  /** For an answer that streams. */
  async open(request: EngineRequest): Promise<http.IncomingMessage> {
    return (await this.#request(request)) as http.IncomingMessage;
  }

  /** For attach and exec: the connection becomes the container's streams, and either direction can end alone. */
  async hijack(request: EngineRequest): Promise<Socket> {
    const headers = { connection: 'Upgrade', upgrade: 'tcp' };
    const answer = await this.#request({ method: 'POST', ...request, headers });
    if (answer instanceof Socket) return answer;
    answer.destroy();
    throw new EngineError(answer.statusCode ?? 0, 'the container engine did not open a stream');
  }

  async #request(request: EngineRequest): Promise<http.IncomingMessage | Socket> {
    if (this.#prefix === undefined) await this.ping();
    return this.#send(this.#sockets[0] ?? '', { ...request, path: `${this.#prefix}${request.path}` });
  }

  #send(socketPath: string, request: EngineRequest): Promise<http.IncomingMessage | Socket> {
    const { method, query, body, signal } = request;
    const path = query ? `${request.path}?${new URLSearchParams(query).toString()}` : request.path;
    const isRaw = body instanceof Buffer;
    const headers = { 'content-type': isRaw ? 'application/x-tar' : 'application/json', ...request.headers };
    return new Promise((resolve, reject) => {
      http
        .request({ socketPath, method, path, headers, signal, agent: false })
        .on('error', (cause: NodeJS.ErrnoException) => {
          const why = cause.name === 'AbortError' ? 'it took too long' : cause.code;
          reject(new EngineDown(`the container engine at ${socketPath} does not answer (${why})`, { cause }));
        })
        .on('response', (response) => {
          response.on('error', () => {});
          if ((response.statusCode ?? 0) < 400) resolve(response);
          else void refusalOf(response).then(reject);
        })
        .on('upgrade', (_, socket: Socket, head) => {
          socket.allowHalfOpen = true;
          if (head.length > 0) socket.unshift(head);
          resolve(socket.on('error', () => {}));
        })
        .end(isRaw ? body : body && JSON.stringify(body));
    });
  }
}
