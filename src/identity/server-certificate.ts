import { WorkQueue } from '../kube/work-queue.ts';
import type { KeyPair } from '../pki/signer.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { CaController } from './ca-controller.ts';

export interface ServerCertificateOptions {
  ca: CaController;
  hosts: string[];
  lifetimeMs: number;
  log: Logger;
  /** Puts a certificate into service. Open connections go on. */
  use: (pair: KeyPair) => void;
}

/** The certificate from the gateway's own CA. Each replica has its own, and its key stays in memory. */
export class ServerCertificate {
  readonly #options: ServerCertificateOptions;
  readonly #queue: WorkQueue;

  constructor(options: ServerCertificateOptions) {
    this.#options = options;
    this.#queue = new WorkQueue({
      name: 'server-certificate',
      concurrency: 1,
      log: options.log,
      reconcile: () => this.renew(),
    });
    options.ca.onChange(() => this.#queue.add('server'));
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#queue.run(signal);
  }

  async renew(): Promise<void> {
    const { ca, hosts, lifetimeMs, use } = this.#options;
    if (ca.current) use(await ca.current.serverCertificate(hosts, lifetimeMs));
    this.#queue.addAfter('server', lifetimeMs / 2);
  }
}
