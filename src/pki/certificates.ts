import type { KeyObject } from 'node:crypto';
import { isIP } from 'node:net';
import { caExtensions, Signer, toPem, type KeyPair, type Validity } from './signer.ts';
import * as x509 from './x509.ts';

export type { KeyPair };

/** Kubernetes reads the common name as the user and the organizations as groups. */
export interface Subject {
  commonName: string;
  organizations?: string[];
  unit?: string;
  /** IP addresses or DNS names. */
  hosts?: string[];
}

type Usage = 'server' | 'client';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const HOUR_MS = 3_600_000;
const LIFETIME_MS = 10 * 365 * 24 * HOUR_MS;
const PURPOSES = { server: x509.ExtendedKeyUsage.serverAuth, client: x509.ExtendedKeyUsage.clientAuth };

/** Valid from 1970, for hosts that boot with no clock. */
export function sinceEpoch(lifetimeMs: number): Validity {
  return { notBefore: new Date(0), notAfter: new Date(Date.now() + lifetimeMs) };
}

export function createCa(commonName: string, validity = tenYears()): Promise<KeyPair> {
  return signWithOwnKey({ commonName }, caExtensions(), validity);
}

/** With a new key. */
export async function issueCertificate(
  ca: KeyPair,
  subject: Subject,
  usage: Usage,
  validity = tenYears(),
): Promise<KeyPair> {
  const keys = await generateKeys();
  const template = {
    ...validity,
    subject: distinguishedName(subject),
    extensions: leafExtensions(subject, usage),
  };
  const cert = await (await Signer.load(ca)).sign({ ...template, publicKey: keys.publicKey });
  return { cert, key: await exportKey(keys) };
}

/** For a key whose private half is elsewhere. Resolves to PEM. */
export function certifyKey(
  signer: Signer,
  key: KeyObject,
  { subject, usage, validity }: { subject: Subject; usage: Usage; validity: Validity },
): Promise<string> {
  const publicKey = new x509.PublicKey(key.export({ type: 'spki', format: 'der' }));
  return signer.sign({
    ...validity,
    subject: distinguishedName(subject),
    publicKey,
    extensions: leafExtensions(subject, usage),
  });
}

/** A server certificate that clients can use as its own trust anchor. It cannot sign others. */
export function selfSignedCertificate(subject: Subject): Promise<KeyPair> {
  return signWithOwnKey(subject, leafExtensions(subject, 'server'), tenYears());
}

export async function createSigningRequest(subject: Subject): Promise<{ request: string; key: string }> {
  const keys = await generateKeys();
  const request = await x509.Pkcs10CertificateRequestGenerator.create({
    name: distinguishedName(subject),
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: alternativeNames(subject),
  });
  return { request: toPem(request), key: await exportKey(keys) };
}

async function signWithOwnKey(
  subject: Subject,
  extensions: x509.Extension[],
  validity: Validity,
): Promise<KeyPair> {
  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...validity,
    name: distinguishedName(subject),
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: [...extensions, await x509.SubjectKeyIdentifierExtension.create(keys.publicKey)],
  });
  return { cert: toPem(certificate), key: await exportKey(keys) };
}

function leafExtensions(subject: Subject, usage: Usage): x509.Extension[] {
  return [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension([PURPOSES[usage]]),
    ...alternativeNames(subject),
  ];
}

function alternativeNames({ hosts = [] }: Subject): x509.Extension[] {
  if (hosts.length === 0) return [];
  const names = hosts.map((value): x509.JsonGeneralName => ({ type: isIP(value) ? 'ip' : 'dns', value }));
  return [new x509.SubjectAlternativeNameExtension(names)];
}

function distinguishedName({ commonName, organizations = [], unit }: Subject): x509.Name {
  // Plain strings would be parsed for quotes, escapes and a leading "#".
  const attribute = (type: string, utf8String: string): x509.JsonAttributeAndObjectValue => ({
    [type]: [{ utf8String }],
  });
  return new x509.Name([
    ...organizations.map((name) => attribute('O', name)),
    ...(unit ? [attribute('OU', unit)] : []),
    attribute('CN', commonName),
  ]);
}

function tenYears(): Validity {
  // Backdated for hosts whose clock is behind.
  return { notBefore: new Date(Date.now() - HOUR_MS), notAfter: new Date(Date.now() + LIFETIME_MS) };
}

function generateKeys(): Promise<CryptoKeyPair> {
  return crypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}

async function exportKey({ privateKey }: CryptoKeyPair): Promise<string> {
  return `${x509.PemConverter.encode(await crypto.subtle.exportKey('pkcs8', privateKey), 'PRIVATE KEY')}\n`;
}
