import { createPrivateKey, X509Certificate, type KeyObject } from 'node:crypto';
import * as x509 from './x509.ts';

const CURVES: Record<string, { namedCurve: string; hash: string }> = {
  prime256v1: { namedCurve: 'P-256', hash: 'SHA-256' },
  secp384r1: { namedCurve: 'P-384', hash: 'SHA-384' },
  secp521r1: { namedCurve: 'P-521', hash: 'SHA-512' },
};

export const MIN_RSA_BITS = 2048;

/** A certificate and its private key, both PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

export interface Validity {
  notBefore: Date;
  notAfter: Date;
}

export interface CertificateTemplate extends Validity {
  subject: x509.Name;
  publicKey: x509.PublicKey | CryptoKey;
  extensions: x509.Extension[];
}

function algorithmOf({ asymmetricKeyType, asymmetricKeyDetails }: KeyObject): { name: string; hash: string } {
  const curve = CURVES[asymmetricKeyDetails?.namedCurve ?? ''];
  if (curve) return { name: 'ECDSA', ...curve };
  if (asymmetricKeyType === 'rsa' && (asymmetricKeyDetails?.modulusLength ?? 0) >= MIN_RSA_BITS)
    return { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' };
  throw new Error(`its key must be RSA of at least ${MIN_RSA_BITS} bits, or ECDSA on P-256, P-384 or P-521`);
}

function readKey(pair: KeyPair): { key: KeyObject; certificate: X509Certificate } {
  try {
    return { key: createPrivateKey(pair.key), certificate: new X509Certificate(pair.cert) };
  } catch (cause) {
    throw new Error('it must be a PEM certificate and its unencrypted key', { cause });
  }
}

/** Ends in a newline, so that PEM texts can be joined into a bundle. */
export function toPem(document: x509.X509Certificate | x509.Pkcs10CertificateRequest): string {
  return `${document.toString('pem')}\n`;
}

/** A certificate authority, ready to sign. */
export class Signer {
  readonly #certificate: x509.X509Certificate;
  readonly #key: CryptoKey;
  readonly #algorithm: { name: string; hash: string };
  readonly #keyId: string;

  /** Rejects with what is wrong with the pair. */
  static async load(pair: KeyPair): Promise<Signer> {
    const { key, certificate } = readKey(pair);
    if (!certificate.ca) throw new Error("its certificate is not a CA's (CA:TRUE)");
    if (!certificate.checkPrivateKey(key)) throw new Error('its key does not belong to its certificate');
    const algorithm = algorithmOf(key);
    const parsed = new x509.X509Certificate(certificate.raw);
    const pkcs8 = key.export({ type: 'pkcs8', format: 'der' });
    const { keyId } =
      parsed.getExtension(x509.SubjectKeyIdentifierExtension) ??
      (await x509.SubjectKeyIdentifierExtension.create(parsed.publicKey));
    return new Signer(
      parsed,
      await crypto.subtle.importKey('pkcs8', pkcs8, algorithm, false, ['sign']),
      algorithm,
      keyId,
    );
  }

  private constructor(
    certificate: x509.X509Certificate,
    key: CryptoKey,
    algorithm: { name: string; hash: string },
    keyId: string,
  ) {
    this.#certificate = certificate;
    this.#key = key;
    this.#algorithm = algorithm;
    this.#keyId = keyId;
  }

  /** Resolves to PEM. */
  async sign({ extensions, ...template }: CertificateTemplate): Promise<string> {
    const certificate = await x509.X509CertificateGenerator.create({
      ...template,
      issuer: this.#certificate.subjectName,
      signingKey: this.#key,
      signingAlgorithm: this.#algorithm,
      extensions: [...extensions, new x509.AuthorityKeyIdentifierExtension(this.#keyId)],
    });
    return toPem(certificate);
  }

  /** A certificate for the other CA's name and key. That of a CA for itself is a root. */
  vouchFor(other: Signer, validity: Validity): Promise<string> {
    const { subjectName: subject, publicKey } = other.#certificate;
    const extensions = [...caExtensions(), new x509.SubjectKeyIdentifierExtension(other.#keyId)];
    return this.sign({ ...validity, subject, publicKey, extensions });
  }
}

export function caExtensions(): x509.Extension[] {
  const { digitalSignature, keyCertSign, cRLSign } = x509.KeyUsageFlags;
  return [
    new x509.BasicConstraintsExtension(true, undefined, true),
    new x509.KeyUsagesExtension(digitalSignature | keyCertSign | cRLSign, true),
  ];
}
