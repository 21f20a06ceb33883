import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import { IN_ORDER, type Semaphore } from './semaphore.ts';

/** What tells a slow API server from a backlog of our own. */
export class ApiMetrics {
  readonly #requests: Counter<'method' | 'code'>;
  readonly #seconds: Histogram<'method'>;

  constructor(semaphore: Semaphore, registry: Registry | undefined) {
    const registers = registry ? [registry] : [];
    this.#requests = new Counter({
      name: 'motelet_api_requests_total',
      help: 'Requests to the API server, by method and status code (0 for no answer).',
      labelNames: ['method', 'code'],
      registers,
    });
    this.#seconds = new Histogram({
      name: 'motelet_api_request_seconds',
      help: 'The time from sending a request to the API server until its answer begins.',
      labelNames: ['method'],
      buckets: [0.005, 0.025, 0.1, 0.5, 2.5, 10],
      registers,
    });
    const waiting: Gauge = new Gauge({
      name: 'motelet_api_requests_waiting',
      help: 'Requests that wait for their turn to be sent.',
      labelNames: ['priority'],
      registers,
      collect: () => IN_ORDER.forEach((priority) => waiting.set({ priority }, semaphore.waiting(priority))),
    });
  }

  /** Call the result with the status code. */
  begin(method: string): (code: number) => void {
    const startedAt = performance.now();
    return (code) => {
      this.#requests.inc({ method, code });
      this.#seconds.observe({ method }, (performance.now() - startedAt) / 1000);
    };
  }
}
