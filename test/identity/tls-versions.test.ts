import { execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { Duplex } from 'node:stream';
import { connect, type ConnectionOptions } from 'node:tls';
import * as assert from 'uvu/assert';
import { offeredProtocols } from '../../src/protocol/client-hello.ts';
import { requirePrograms } from '../support/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { startSecureFleet } from '../support/secure-fleet.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('joining beside a supplied certificate');
const KEYS = {
  rsa: ['rsa:2048'],
  'rsa-pss': ['rsa-pss', '-pkeyopt', 'rsa_keygen_bits:2048'],
  p256: ['ec', '-pkeyopt', 'ec_paramgen_curve:P-256'],
  p384: ['ec', '-pkeyopt', 'ec_paramgen_curve:P-384'],
  ed25519: ['ed25519'],
};

function helloOf(options: ConnectionOptions) {
  return new Promise<Buffer>((resolve) => {
    const socket = new Duplex({ read() {}, write: (bytes) => resolve(Buffer.from(bytes)) });
    connect({ ...options, socket }).on('error', () => {});
  });
}

test('the protocols are read from a ClientHello however it is cut, and from nothing else', async () => {
  const ALPNProtocols = ['motelet-ca', 'mqtt'];
  const hello = await helloOf({ ALPNProtocols });
  const records = [...hello.subarray(5)].map((byte) => Buffer.of(22, 3, 1, 0, 1, byte));
  for (const whole of [hello, Buffer.concat(records)]) {
    assert.equal(offeredProtocols(whole), ALPNProtocols);
    for (let end = 0; end < whole.length; end += 7)
      assert.is(offeredProtocols(whole.subarray(0, end)), undefined);
  }
  assert.equal(offeredProtocols(await helloOf({ servername: 'motelet-ca' })), []);
  assert.equal(offeredProtocols(Buffer.from('GET / HTTP/1.1\r\n')), []);
  assert.equal(offeredProtocols(Buffer.of(22, 3, 1, 0, 5, 1, 0, 0, 1, 0)), []);
});

test('a device joins with each type of key, version of TLS and listener, and others see the supplied one', async (context) => {
  requirePrograms('openssl');
  const file = join(scratchDirectory(), 'tls.pem');
  const supply = (key: string[]) => {
    const out = ['-keyout', `${file}.new`, '-out', `${file}.new`];
    execFileSync('openssl', ['req', '-x509', '-nodes', '-subj', '/CN=supplied', '-newkey', ...key, ...out], {
      stdio: 'ignore',
    });
    renameSync(`${file}.new`, file);
    return new X509Certificate(readFileSync(file)).fingerprint256;
  };
  supply(KEYS.rsa);
  const fleet = await startSecureFleet(context, { gateway: [`--tls-cert=${file}`, `--tls-key=${file}`] });
  const token = await fleet.createToken('--uses=100');
  async function shownAt(url: string, maxVersion: ConnectionOptions['maxVersion']) {
    const socket = connect({
      host: '127.0.0.1',
      port: Number(new URL(url).port),
      maxVersion,
      rejectUnauthorized: false,
    });
    await once(socket, 'secureConnect');
    const { fingerprint256 } = socket.getPeerX509Certificate()!;
    socket.destroy();
    return fingerprint256;
  }
  for (const [type, key] of Object.entries(KEYS)) {
    const fingerprint = supply(key);
    for (const version of ['1.2', '1.3'] as const) {
      const joins = Object.entries(fleet.urls).map(async ([scheme, url]) => {
        await until(
          `the ${type} certificate`,
          async () => (await shownAt(url, `TLSv${version}`)) === fingerprint,
        );
        const name = `${type}-${scheme}-${version.at(-1)}`;
        const agent = fleet.agentNamed(context, name, {
          through: ['env', `NODE_OPTIONS=--tls-max-v${version}`],
        });
        agent.start([`--join=${token}`, `--name=${name}`, `--url=${url}`]);
        await fleet.nodeReady(name);
        await agent.stop();
      });
      await Promise.all(joins);
    }
  }
});

test.run();
