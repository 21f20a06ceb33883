import { createPublicKey, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect, type ConnectionOptions, createServer, type TlsOptions } from 'node:tls';
import * as assert from 'uvu/assert';
import {
  createCa,
  createSigningRequest,
  issueCertificate,
  selfSignedCertificate,
} from '../../src/pki/certificates.ts';
import { Pkcs10CertificateRequest, SubjectAlternativeNameExtension } from '../../src/pki/x509.ts';
import { suite } from '../support/suite.ts';

const test = suite('certificates');
const loopback = { commonName: 'server', hosts: ['127.0.0.1'] };

/** The server's verdict on the client, or the code of the client's error. */
async function handshake(serverOptions: TlsOptions, clientOptions: ConnectionOptions) {
  const server = createServer(
    { requestCert: true, rejectUnauthorized: false, ...serverOptions },
    (socket) => {
      socket.on('error', () => {}).end(socket.authorized ? 'known' : 'anonymous');
    },
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const outcome = await text(connect({ host: '127.0.0.1', port, ...clientOptions })).catch(
    (error) => error.code,
  );
  server.close();
  return outcome;
}

test('issued certificates make a mutual TLS connection, each only in its own role', async () => {
  const authority = await createCa('test');
  const ca = authority.cert;
  const server = await issueCertificate(authority, loopback, 'server');
  const client = await issueCertificate(authority, loopback, 'client');
  assert.is(await handshake({ ...server, ca }, { ...client, ca }), 'known');
  assert.is(await handshake({ ...server, ca }, { ...server, ca }), 'anonymous');
  assert.is(await handshake(client, { ca }), 'INVALID_PURPOSE');
});

test('another CA of the same name does not vouch for a certificate', async () => {
  const server = await issueCertificate(await createCa('test'), loopback, 'server');
  const { cert: ca } = await createCa('test');
  assert.is(await handshake(server, { ca }), 'UNABLE_TO_VERIFY_LEAF_SIGNATURE');
});

test('a self-signed certificate is its own trust anchor, for its own hosts only', async () => {
  const pair = await selfSignedCertificate(loopback);
  assert.is(await handshake(pair, { ca: pair.cert }), 'anonymous');
  assert.is(
    await handshake(pair, { ca: pair.cert, servername: 'other.test' }),
    'ERR_TLS_CERT_ALTNAME_INVALID',
  );
  assert.is(new X509Certificate(pair.cert).ca, false);
});

test('names, groups and hosts arrive unchanged', async () => {
  const subject = {
    commonName: '#1, "odd" + name',
    organizations: ['system:nodes', 'Zürich'],
    hosts: ['10.0.0.1', '::1', 'fd00::1:2', '*.edge.test'],
  };
  const certificate = new X509Certificate((await selfSignedCertificate(subject)).cert);
  assert.equal(
    { ...certificate.toLegacyObject().subject },
    { O: subject.organizations, CN: subject.commonName },
  );
  for (const address of subject.hosts.slice(0, 3)) assert.is(certificate.checkIP(address), address);
  assert.is(certificate.checkHost('a.edge.test'), '*.edge.test');
});

test('a signing request carries the subject and is signed by the returned key', async () => {
  const { request, key } = await createSigningRequest({
    commonName: 'system:node:gateway',
    organizations: ['system:nodes'],
    hosts: ['10.0.0.1', 'gateway.test'],
  });
  const parsed = new Pkcs10CertificateRequest(request);
  assert.ok(await parsed.verify());
  assert.is(parsed.subject, 'O=system:nodes, CN=system:node:gateway');
  assert.ok(createPublicKey(parsed.publicKey.toString('pem')).equals(createPublicKey(key)));
  assert.equal(
    parsed.extensions.find((each) => each instanceof SubjectAlternativeNameExtension)?.names.toJSON(),
    [
      { type: 'ip', value: '10.0.0.1' },
      { type: 'dns', value: 'gateway.test' },
    ],
  );
});

test.run();
