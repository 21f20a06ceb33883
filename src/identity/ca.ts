import { createHash, X509Certificate, type KeyObject } from 'node:crypto';
import { certifyKey, issueCertificate, sinceEpoch } from '../pki/certificates.ts';
import { Signer, type KeyPair } from '../pki/signer.ts';
import { GATEWAY_NAME } from '../protocol/join-token.ts';
import { TRUSTED_FOR_MS, type StoredCa } from './ca-secret.ts';

const DEVICES = 'motelet:devices';

/** What a certificate of ours says. */
export interface DeviceCertificate {
  device: string;
  /** The fingerprint of its key, as the EdgeDevice lists it. */
  key: string;
  issuedAt: number;
  expiresAt: number;
  /** Two thirds through its life; 0 if a retired CA signed it. */
  renewAt: number;
}

export function fingerprintOf(key: KeyObject): string {
  return `sha256:${createHash('sha256')
    .update(key.export({ type: 'spki', format: 'der' }))
    .digest('hex')}`;
}

/** Not by KeyObject.equals, which for keys of two kinds leaves an error behind that fails OpenSSL's next call. */
export function haveSameKey(certificate: string, other: string): boolean {
  const [a, b] = [certificate, other].map((pem) => fingerprintOf(new X509Certificate(pem).publicKey));
  return a === b;
}

/** One state of the gateway's certificate authority. */
export class CertificateAuthority {
  readonly stored: StoredCa;
  /** What devices trust: its name and key in a root that is valid from 1970, for those with no clock. */
  readonly anchor: string;
  readonly #signer: Signer;
  /** Its own, then those of the retired ones. */
  readonly #keys: KeyObject[];

  /** Rejects with what is wrong with it. */
  static async load(stored: StoredCa): Promise<CertificateAuthority> {
    const signer = await Signer.load(stored);
    return new CertificateAuthority(
      stored,
      signer,
      await signer.vouchFor(signer, sinceEpoch(TRUSTED_FOR_MS)),
    );
  }

  private constructor(stored: StoredCa, signer: Signer, anchor: string) {
    this.stored = stored;
    this.anchor = anchor;
    this.#signer = signer;
    this.#keys = [stored.cert, ...stored.retired].map((pem) => new X509Certificate(pem).publicKey);
  }

  /** Whether the PEM text is a certificate for this CA's present key. */
  isIn(pem: string): boolean {
    try {
      return haveSameKey(pem, this.anchor);
    } catch {
      return false;
    }
  }

  async serverCertificate(hosts: string[], lifetimeMs: number): Promise<KeyPair> {
    const subject = { commonName: GATEWAY_NAME, hosts: [GATEWAY_NAME, ...hosts] };
    const { cert, key } = await issueCertificate(this.stored, subject, 'server', sinceEpoch(lifetimeMs));
    return { cert: [cert, ...this.stored.links].join(''), key };
  }

  deviceCertificate(device: string, key: KeyObject, lifetimeMs: number): Promise<string> {
    const [namespace = '', commonName = ''] = device.split('/');
    // Not one common name: the two may be longer than X.509 allows one to be.
    const subject = { commonName, organizations: [DEVICES], unit: namespace };
    const validity = { notBefore: new Date(), notAfter: new Date(Date.now() + lifetimeMs) };
    return certifyKey(this.#signer, key, { subject, usage: 'client', validity });
  }

  /** Undefined unless this CA, or one that it has succeeded, gave it to a device. It may have expired. */
  read(certificate: X509Certificate): DeviceCertificate | undefined {
    const [, namespace, name] =
      new RegExp(`^O=${DEVICES}\\nOU=(.+)\\nCN=(.+)$`).exec(certificate.subject ?? '') ?? [];
    const issuer = name ? this.#keys.findIndex((key) => certificate.verify(key)) : -1;
    if (issuer < 0) return undefined;
    const from = Date.parse(certificate.validFrom);
    const expiresAt = Date.parse(certificate.validTo);
    const renewAt = issuer === 0 ? from + ((expiresAt - from) * 2) / 3 : 0;
    return {
      device: `${namespace}/${name}`,
      key: fingerprintOf(certificate.publicKey),
      issuedAt: from,
      expiresAt,
      renewAt,
    };
  }
}
