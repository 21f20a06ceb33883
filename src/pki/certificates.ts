// @peculiar/x509 reads decorator metadata while it loads, so this import comes first.
import 'reflect-metadata';
import * as x509 from '@peculiar/x509';
import { isIP } from 'node:net';

/** A certificate and its PKCS #8 private key, both PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

/** Kubernetes reads the common name as the user and the organizations as groups. */
export interface Subject {
  commonName: string;
  organizations?: string[];
  /** IP addresses or DNS names. */
  hosts?: string[];
}

type Usage = 'server' | 'client';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const HOUR_MS = 3_600_000;
const LIFETIME_MS = 10 * 365 * 24 * HOUR_MS;
const PURPOSES = { server: x509.ExtendedKeyUsage.serverAuth, client: x509.ExtendedKeyUsage.clientAuth };

export function createAuthority(commonName: string): Promise<KeyPair> {
  const { digitalSignature, keyCertSign, cRLSign } = x509.KeyUsageFlags;
  return signWithOwnKey({ commonName }, [
    new x509.BasicConstraintsExtension(true, undefined, true),
    new x509.KeyUsagesExtension(digitalSignature | keyCertSign | cRLSign, true),
  ]);
}

/** The authority's key must be ECDSA P-256, as `createAuthority` makes it. */
export async function issueCertificate(authority: KeyPair, subject: Subject, usage: Usage): Promise<KeyPair> {
  const issuer = new x509.X509Certificate(authority.cert);
  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.create({
    ...validity(),
    subject: distinguishedName(subject),
    issuer: issuer.subjectName,
    publicKey: keys.publicKey,
    signingKey: await importKey(authority.key),
    signingAlgorithm: ALGORITHM,
    extensions: [
      ...leafExtensions(subject, usage),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  });
  return { cert: toPem(certificate), key: await exportKey(keys) };
}

/** A server certificate that clients can use as its own trust anchor. It cannot sign others. */
export function selfSignedCertificate(subject: Subject): Promise<KeyPair> {
  return signWithOwnKey(subject, leafExtensions(subject, 'server'));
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

async function signWithOwnKey(subject: Subject, extensions: x509.Extension[]): Promise<KeyPair> {
  const keys = await generateKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...validity(),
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

function distinguishedName({ commonName, organizations = [] }: Subject): x509.Name {
  // Plain strings would be parsed for quotes, escapes and a leading "#".
  const attribute = (type: string, utf8String: string): x509.JsonAttributeAndObjectValue => ({
    [type]: [{ utf8String }],
  });
  return new x509.Name([...organizations.map((name) => attribute('O', name)), attribute('CN', commonName)]);
}

function validity(): { notBefore: Date; notAfter: Date } {
  // Backdated for peers whose clock is behind.
  return { notBefore: new Date(Date.now() - HOUR_MS), notAfter: new Date(Date.now() + LIFETIME_MS) };
}

function generateKeys(): Promise<CryptoKeyPair> {
  return crypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
}

function importKey(pem: string): Promise<CryptoKey> {
  return crypto.subtle.importKey('pkcs8', x509.PemConverter.decodeFirst(pem), ALGORITHM, false, ['sign']);
}

async function exportKey({ privateKey }: CryptoKeyPair): Promise<string> {
  return `${x509.PemConverter.encode(await crypto.subtle.exportKey('pkcs8', privateKey), 'PRIVATE KEY')}\n`;
}

/** Ends in a newline, so that PEM texts can be joined into a bundle. */
function toPem(document: x509.X509Certificate | x509.Pkcs10CertificateRequest): string {
  return `${document.toString('pem')}\n`;
}
