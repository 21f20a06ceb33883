import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../../src/dev/ports.ts';
import { issueCertificate } from '../../src/pki/certificates.ts';
import type { Fleet } from './fleet.ts';
import { hostContainer, isReady } from './objects.ts';
import type { Context } from './suite.ts';
import { startProxy } from './tcp-proxy.ts';

/** IPv4 and TCP with timestamps, for a segment and for an acknowledgement of its own. */
const HEADER_BYTES = 2 * 52;
const MONTH_SECONDS = 30 * 24 * 3600;
const DEFAULT_SECONDS = { keepalive: 90, report: 180, scrape: 15 };
/** The first reports come sooner than the interval. */
const WARM_UP_REPORTS = 3;

/** Resolves to a function that asks the kubelet port directly, as metrics-server does. */
export async function scraperFor(fleet: Fleet) {
  const identity = await issueCertificate(
    fleet.plane.ca,
    { commonName: 'scraper', organizations: ['system:masters'] },
    'client',
  );
  return async (path: string) => {
    const outgoing = request({
      host: '127.0.0.1',
      port: fleet.ports.kubelet,
      path,
      agent: false,
      rejectUnauthorized: false,
      ...identity,
    });
    const [response] = await once(outgoing.end(), 'response');
    return text(response);
  };
}

/**
 * Counts an idle agent's bytes over TLS, with five pods and while it is scraped, across some usage
 * reports. `speedUp` shortens the keepalive and the report interval alike.
 */
export async function measureIdleLink(
  context: Context,
  fleet: Fleet,
  { reports, speedUp }: { reports: number; speedUp: number },
) {
  const port = await freePort();
  const cert = join(fleet.directory, 'tls.crt');
  const key = join(fleet.directory, 'tls.key');
  const pair = await issueCertificate(
    fleet.plane.ca,
    { commonName: 'gateway', hosts: ['127.0.0.1'] },
    'server',
  );
  writeFileSync(cert, pair.cert);
  writeFileSync(key, pair.key);
  await fleet.gateway.stop();
  await fleet.startGateway([
    `--listen=mqtts://127.0.0.1:${port}`,
    `--tls-cert=${cert}`,
    `--tls-key=${key}`,
    '--lease-interval=20s',
  ]);
  const link = await startProxy(context, port);
  const isSpedUp = speedUp > 1;
  const login = await fleet.addDevice(
    'idle-device-1',
    isSpedUp ? { node: { metrics: { interval: `${DEFAULT_SECONDS.report / speedUp}s` } } } : {},
  );
  const flags = [
    '--allow=host',
    `--ca-file=${fleet.plane.caFile}`,
    ...(isSpedUp ? [`--keepalive=${DEFAULT_SECONDS.keepalive / speedUp}s`] : []),
  ];
  const agent = fleet.startAgent(context, { ...login, url: `mqtts://127.0.0.1:${link.port}` }, flags);
  const container = hostContainer('exec sleep 86400', { livenessProbe: { exec: { command: ['true'] } } });
  for (const name of [1, 2, 3, 4, 5].map((index) => `idle-${index}`)) {
    await fleet.runPod(name, login.name, '', { containers: [container], restartPolicy: 'Always' });
    await fleet.when('pods', name, isReady);
  }

  const scrape = await scraperFor(fleet);
  const samples = new Set<string>();
  async function countsAtReport(count: number) {
    for (; samples.size < count; await sleep((DEFAULT_SECONDS.scrape * 1000) / speedUp / 3)) {
      const time = /^node_cpu_usage_seconds_total \S+ (\d+)/m.exec(
        await scrape(`/metrics/nodes/${login.name}/resource`),
      )?.[1];
      if (time) samples.add(time);
    }
    const writes = await fleet.metric('motelet_api_requests_total', /method="PUT"/);
    return { bytes: link.bytes.up + link.bytes.down + link.segments * HEADER_BYTES, writes };
  }
  const before = await countsAtReport(WARM_UP_REPORTS);
  const after = await countsAtReport(WARM_UP_REPORTS + reports);
  const megabytesAMonth =
    ((after.bytes - before.bytes) * MONTH_SECONDS) / (reports * DEFAULT_SECONDS.report) / 1e6;
  return { agent, megabytesAMonth, statusWrites: after.writes - before.writes };
}
