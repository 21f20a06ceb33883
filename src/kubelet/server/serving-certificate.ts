import { X509Certificate } from 'node:crypto';
import { selfSignedCertificate, type KeyPair, type Subject } from '../../pki/certificates.ts';
import { messageOf, type Logger } from '../../telemetry/logger.ts';
import type { ClusterApi } from '../backend.ts';
import type { Limits } from '../limits.ts';
import { CertificateRefused, requestCertificate } from './signing-request.ts';
import { pause, retryDelay } from '../waiting.ts';

export type CertificateSource =
  { kind: 'supplied'; pair: KeyPair } | { kind: 'self-signed' } | { kind: 'csr'; approve: boolean };

interface Options {
  source: CertificateSource;
  advertiseAddress: string;
  api: ClusterApi;
  log: Logger;
  limits: Limits;
  /** Puts a certificate into service. */
  use(pair: KeyPair): void;
}

/** The one certificate that all nodes present. */
export class ServingCertificate {
  readonly #options: Options;
  readonly #subject: Subject;
  #renewInMs = 0;

  constructor(options: Options) {
    this.#options = options;
    // The kubelet-serving signer insists on this organization and prefix.
    this.#subject = {
      commonName: 'system:node:motelet-gateway',
      organizations: ['system:nodes'],
      hosts: [options.advertiseAddress],
    };
  }

  /** Needs no API server: a certificate that is to come from the cluster has a self-signed stand-in. */
  async useFirst(): Promise<void> {
    const { source } = this.#options;
    this.#use(source.kind === 'supplied' ? source.pair : await selfSignedCertificate(this.#subject));
    if (source.kind === 'csr') this.#renewInMs = 0;
  }

  async keepCurrent(signal: AbortSignal): Promise<void> {
    const { source, log, limits } = this.#options;
    if (source.kind === 'supplied') return;
    let failures = 0;
    await pause(this.#renewInMs, signal);
    while (!signal.aborted) {
      try {
        this.#use(await this.#obtain(signal));
        log.info({ source: source.kind }, 'serving a new kubelet certificate');
        failures = 0;
      } catch (error) {
        if (signal.aborted) return;
        const refused = error instanceof CertificateRefused;
        this.#renewInMs = refused ? limits.refusedCertificateMs : retryDelay(failures, limits);
        if (refused || failures++ === 0) {
          log.warn({ error: messageOf(error) }, 'got no kubelet certificate; will ask again');
        }
      }
      await pause(this.#renewInMs, signal);
    }
  }

  async #obtain(signal: AbortSignal): Promise<KeyPair> {
    const { source, api, log, limits } = this.#options;
    if (source.kind !== 'csr') return selfSignedCertificate(this.#subject);
    return requestCertificate({ api, log, limits, subject: this.#subject, approve: source.approve }, signal);
  }

  #use(pair: KeyPair): void {
    const { renewAfter, maxRetryMs } = this.#options.limits;
    const remainingMs = Date.parse(new X509Certificate(pair.cert).validTo) - Date.now();
    this.#options.use(pair);
    // The floor keeps a wrong clock from becoming a stream of requests.
    this.#renewInMs = Math.max(remainingMs * renewAfter, maxRetryMs);
  }
}
