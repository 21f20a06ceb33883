import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Registry } from 'prom-client';
import type { HostPort } from '../command-line/address-values.ts';

/** /healthz, /readyz and /metrics. Readiness does not follow the API server: devices stay through its outages. */
export class HealthServer {
  state = (): 'starting' | 'ready' | 'cut off' | 'catching up' | 'stopping' => 'starting';
  readonly #metrics: Registry;
  readonly #server = http.createServer((request, response) => {
    void this.#answer(request.url?.split('?')[0]).then(([status, body, type = 'text/plain']) => {
      response.writeHead(status, { 'content-type': type }).end(body);
    });
  });

  constructor(metrics: Registry) {
    this.#metrics = metrics;
  }

  async listen({ host, port }: HostPort): Promise<number> {
    await once(this.#server.listen(port, host), 'listening');
    return (this.#server.address() as AddressInfo).port;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  async #answer(path: string | undefined): Promise<[number, string, string?]> {
    if (path === '/healthz') return [200, 'ok\n'];
    if (path === '/readyz') return this.state() === 'ready' ? [200, 'ok\n'] : [503, `${this.state()}\n`];
    if (path !== '/metrics') return [404, 'try /healthz, /readyz or /metrics\n'];
    return this.#metrics.metrics().then(
      (text) => [200, text, this.#metrics.contentType],
      (error: Error) => [500, `${error.message}\n`],
    );
  }
}
