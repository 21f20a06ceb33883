import { execFile } from 'node:child_process';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { createSecureContext, type SecureContext } from 'node:tls';
import type { Credentials } from './credentials.ts';
import type { Layout } from './layout.ts';

const REQUEST_TIMEOUT_MS = 15_000;

/** Talks to the local API server as its administrator. */
export class AdminClient {
  readonly #layout: Layout;
  /** Made once: it costs more than the request. */
  readonly #tls: { secureContext: SecureContext };
  readonly #kubectl: string;
  readonly #closing = new AbortController();

  constructor(layout: Layout, { ca, admin }: Credentials, kubectl: string) {
    this.#layout = layout;
    this.#tls = {
      secureContext: createSecureContext({ ca: ca.cert, cert: admin.cert, key: admin.key }),
    };
    this.#kubectl = kubectl;
  }

  /** GET, or POST if there is a body. Resolves with the response's text, and rejects unless it is a success. */
  async request(path: string, body?: object): Promise<string> {
    const outgoing = request(this.#layout.server + path, {
      method: body ? 'POST' : 'GET',
      headers: { 'content-type': 'application/json' },
      ...this.#tls,
      agent: false,
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    });
    // An error after the response has begun also fails the reading of its body.
    outgoing.on('error', () => {}).end(body && JSON.stringify(body));
    const [response] = (await once(outgoing, 'response')) as [IncomingMessage];
    const answer = await text(response);
    if (response.statusCode === 200 || response.statusCode === 201) return answer;
    throw new Error(`${path} answered ${response.statusCode}: ${answer}`);
  }

  /** Ends each kubectl that is still running. */
  close(): void {
    this.#closing.abort();
  }

  kubectl(args: string[], input?: string): Promise<string> {
    const { kubeconfig, kubectlCache } = this.#layout;
    // Ours come first, because the caller's may contain "--". KUBERC=off ignores the user's preferences.
    const allArgs = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${kubectlCache}`, ...args];
    const options = {
      env: { ...process.env, KUBERC: 'off' },
      maxBuffer: Infinity,
      signal: this.#closing.signal,
    };
    return new Promise((resolve, reject) => {
      const child = execFile(this.#kubectl, allArgs, options, (error, stdout, stderr) => {
        if (error) reject(new Error(stderr.trim() || error.message, { cause: error }));
        else resolve(stdout);
      });
      // kubectl may exit without reading its input.
      child.stdin?.on('error', () => {}).end(input);
    });
  }
}
