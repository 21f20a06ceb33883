import { generateKeyPairSync } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../../src/dev/ports.ts';
import { readCa } from '../../src/identity/ca-secret.ts';
import { CertificateAuthority, fingerprintOf } from '../../src/identity/ca.ts';
import { registerDevice } from '../../src/identity/registration.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { inspect } from '../support/inspector.ts';
import { isReady } from '../support/objects.ts';
import { observe } from '../support/observer.ts';
import type { Context } from '../support/suite.ts';
import { inParallel } from './bare-client.ts';
import { register, startCrowd, type Order } from './crowd.ts';
import { idleCosts, peakBytes, quiet, settled } from './gateway-costs.ts';
import { report, timed } from './report.ts';

const KIB = 2 ** 10;
const MIB = 2 ** 20;
/** Two cores cannot renew 10,000 Leases at the default pace. */
export const SLOW_LEASES = {
  gateway: ['--lease-interval=10m'],
  controlPlane: { controllerManager: ['--node-monitor-grace-period=1h'] },
};

/** After a collection, so that what its start left behind is not taken off the devices' share. */
async function emptyCosts(fleet: Fleet, holdings: Awaited<ReturnType<typeof inspect>>) {
  const { live } = await holdings();
  await sleep(20_000);
  return { live, ...(await idleCosts(fleet, 10)) };
}

export async function idleFleet(context: Context) {
  const fleet = await startFleet(context);
  const holdings = await inspect(fleet);
  const crowd = startCrowd(context);
  const empty = await emptyCosts(fleet, holdings);
  async function growTo(size: number, by: number) {
    crowd.connect({ url: fleet.url, devices: await register(fleet, `to-${size}`, by) });
    await settled(fleet, size);
    await quiet(fleet);
    const { cpuMs, writes, residentBytes } = await idleCosts(fleet, 50);
    const live = ((await holdings()).live - empty.live) * MIB;
    return {
      cpuMs: (cpuMs - empty.cpuMs) / size,
      writes: writes / size,
      resident: (residentBytes - empty.residentBytes) / size,
      live: live / size,
    };
  }
  const few = await growTo(200, 200);
  const many = await growTo(2000, 1800);
  report('resident memory per device, at 2,000', many.resident / KIB, 'KiB', { under: 80 });
  report('the gateway with no device', empty.residentBytes / MIB, 'MiB');
  report('live heap and buffers per device', many.live / KIB, 'KiB');
  report('idle CPU per device and minute', many.cpuMs, 'ms', { under: 2 });
  report('idle API writes per device and minute', many.writes, 'writes', { under: 2.5 });
  for (const cost of ['resident', 'live', 'cpuMs', 'writes'] as const)
    report(`${cost} per device at 2,000, against 200`, many[cost] / few[cost], '×', {
      under: 1.3,
      atLeast: 0,
    });
}

export async function mutualTls(context: Context) {
  const count = 2000;
  const url = `mqtts://127.0.0.1:${await freePort()}`;
  const fleet = await startFleet(context, { gateway: [`--listen=${url}`] });
  const ca = await CertificateAuthority.load(readCa(await fleet.get('secrets', 'motelet-system/motelet-ca')));
  const empty = await emptyCosts(fleet, await inspect(fleet));
  const devices: Order['devices'] = [];
  await inParallel(count, async (at) => {
    const name = `tls-${at}`;
    const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    await registerDevice(fleet.admin, {
      namespace: 'default',
      name,
      spec: { auth: { publicKeys: [fingerprintOf(publicKey)] } },
    });
    const cert = await ca.deviceCertificate(`default/${name}`, publicKey, 86_400_000);
    devices.push({
      username: `default/${name}`,
      tls: { cert, key: privateKey.export({ type: 'pkcs8', format: 'pem' }) },
    });
  });
  startCrowd(context).connect({ url, ca: ca.anchor, devices });
  await settled(fleet, count);
  await quiet(fleet);
  const { residentBytes, cpuMs } = await idleCosts(fleet, 50);
  report(
    'resident memory per device with mutual TLS, at 2,000',
    (residentBytes - empty.residentBytes) / count / KIB,
    'KiB',
    { under: 128 },
  );
  report('idle CPU per device and minute', (cpuMs - empty.cpuMs) / count, 'ms');
}

export async function tenThousand(context: Context) {
  const count = 10_000;
  const fleet = await startFleet(context, SLOW_LEASES);
  const joinMs = await timed(async () => {
    startCrowd(context).connect({ url: fleet.url, devices: await register(fleet, 'many', count) });
    await settled(fleet, count);
  });
  report('10,000 devices registered and settled in', joinMs / 1000, 's');
  report("the gateway's resident memory at its highest", peakBytes(fleet) / MIB, 'MiB', { under: 1024 });
  const notReady = new Set<string>();
  await observe(context, fleet, 'nodes', (node) => isReady(node) || notReady.add(node.metadata.name));
  await fleet.gateway.kill();
  const returnMs = await timed(async () => {
    await fleet.startGateway();
    await settled(fleet, count);
  });
  report('after a crash, all are back in', returnMs / 1000, 's');
  report('resident memory at its highest in that storm', peakBytes(fleet) / MIB, 'MiB', { under: 1024 });
  report('Nodes that were ever not Ready', notReady.size, 'Nodes', { under: 1 });
}
