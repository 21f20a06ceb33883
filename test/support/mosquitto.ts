import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { packageFile } from '../../src/package/package-file.ts';
import { freePort } from '../../src/dev/ports.ts';
import { createCa, issueCertificate } from '../../src/pki/certificates.ts';
import { startDaemon } from './daemon.ts';
import type { Login } from './fleet.ts';
import { commandsOf, example, wordsOf } from './manual.ts';
import { sharedDirectory } from './processes.ts';
import { requirePrograms } from './programs.ts';
import type { Context } from './suite.ts';

export type Mosquitto = Awaited<ReturnType<typeof startMosquitto>>;

/** A real Mosquitto with the files of deploy/mosquitto, on loopback, and one more listener without TLS for devices. */
export async function startMosquitto(context: Context) {
  requirePrograms('mosquitto', 'mosquitto_passwd');
  const directory = sharedDirectory();
  const write = (name: string, content: string) => (
    writeFileSync(join(directory, name), content),
    join(directory, name)
  );
  const deployed = (name: string) => readFileSync(packageFile(`deploy/mosquitto/${name}`), 'utf8');
  const ports = { devices: await freePort(), gateways: await freePort(), plain: await freePort() };
  const ca = await createCa('authority');
  const { cert, key } = await issueCertificate(ca, { commonName: 'broker', hosts: ['127.0.0.1'] }, 'server');
  for (const [name, content] of Object.entries({
    'server.crt': cert,
    'server.key': key,
    acl: deployed('acl'),
  }))
    write(name, content);
  const configuration = deployed('mosquitto.conf')
    .replaceAll('/etc/mosquitto/motelet', directory)
    .replace('8883', `${ports.devices} 127.0.0.1`)
    .replace('8884', `${ports.gateways} 127.0.0.1`);
  const file = write('mosquitto.conf', `${configuration}\nlistener ${ports.plain} 127.0.0.1\n`);
  const users = ['motelet-gateway:sesame'];
  const writeUsers = () =>
    execFileSync('mosquitto_passwd', ['-U', write('passwords', `${users.join('\n')}\n`)]);
  writeUsers();
  const daemon = await startDaemon(context, ['mosquitto', '-c', file], ports.plain);
  const caFile = write('ca.crt', ca.cert);
  const gatewayLine = example('scaling', '--broker', {
    'broker.example.com:8884': `127.0.0.1:${ports.gateways}`,
    'ca.crt': caFile,
    'file password': `file ${write('password', 'sesame\r\n')}`,
  });
  return {
    ...daemon,
    ports,
    caFile,
    gatewayFlags: wordsOf(commandsOf(gatewayLine)[0]).slice(2),
    /** Gives the devices their passwords here too, and resolves to their logins at this broker. */
    async admit(logins: Login[]) {
      users.push(...logins.map(({ username, password }) => `${username}:${password}`));
      writeUsers();
      await daemon.stop();
      await daemon.start();
      return logins.map((login) => ({ ...login, url: `mqtt://127.0.0.1:${ports.plain}` }));
    },
  };
}
