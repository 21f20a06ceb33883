import * as assert from 'uvu/assert';
import { RateLimiters } from '../../src/broker/rate-limiters.ts';
import { BROKER_LIMITS } from '../../src/broker/limits.ts';
import { churnAround } from '../support/churn.ts';
import { addSite, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { inspect } from '../support/inspector.ts';
import { isReady } from '../support/objects.ts';
import { observe } from '../support/observer.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { settledWrites } from '../support/wire-fleet.ts';
import { WireDevice } from '../support/wire-device.ts';

const test = suite('storms and churn', { timeoutMs: 240_000 });
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context, {
    gateway: ['--lease-interval=1h'],
    controlPlane: { controllerManager: ['--node-monitor-grace-period=2h'] },
  });
});

test('arrivals beyond the rate wait, then are told to come back; a device that reconnects takes no turn', () => {
  const limiters = new RateLimiters();
  const { burst, perSecond } = BROKER_LIMITS.arrivalRate;
  limiters.acquire('a/known');
  const delays = Array.from({ length: 20 * (burst + perSecond) }, (_, at) =>
    limiters.loginDelayMs(`a/${at}`),
  );
  assert.ok(delays.slice(0, burst).every((waitMs) => waitMs === 0));
  assert.ok(delays.every((waitMs = 0) => waitMs < BROKER_LIMITS.arrivalWaitMs + 10));
  assert.ok(delays.includes(undefined));
  assert.is(limiters.loginDelayMs('a/known'), 0);
});

test('churn, reconnects and pods for absent nodes leave no timer and no socket behind', async (context) => {
  const holdings = await inspect(fleet, { countsTimers: true });
  const { round } = await churnAround(context, fleet, 10);
  const restless = await fleet.addDevice('restless');
  const reconnect = async () => (await new WireDevice({ defer() {} }, restless).connect()).drop();
  await round('first');
  await settledWrites(fleet);
  const before = await holdings();
  for (let times = 0; times < 1000; times++) await reconnect();
  for (const name of ['second', 'third']) await round(name);
  await fleet.remove('edgedevices', 'restless');
  await until(
    'all to be as it was',
    async () => {
      const after = await holdings();
      if (after.timers <= before.timers + 3 && after.descriptors <= before.descriptors) return true;
      throw new Error(JSON.stringify({ before, after }));
    },
    { timeoutMs: 60_000 },
  );
});

test('a restart under 300 devices costs only their Leases, and evicts nothing', async (context) => {
  const logins = await addSite(fleet, 'storm', 300, { connectivity: {} });
  await simulate(context, fleet, logins);
  await settledWrites(fleet);
  const troubled: string[] = [];
  for (const kind of ['nodes', 'pods'] as const)
    await observe(
      context,
      fleet,
      kind,
      ({ metadata, status }) =>
        metadata.name.startsWith('storm') &&
        (metadata.deletionTimestamp || !isReady({ status })) &&
        troubled.push(metadata.name),
    );
  await fleet.gateway.kill();
  await fleet.startGateway();
  await until('all to be back', async () => (await fleet.metric('motelet_devices', /online/)) === 300, {
    timeoutMs: 60_000,
  });
  assert.equal([await settledWrites(fleet), troubled], [300, []]);
});

test('the metrics tell of queues, latency and bytes, and name no device', async () => {
  const text = await (await fetch(`http://127.0.0.1:${fleet.ports.http}/metrics`)).text();
  for (const series of [
    /^motelet_queue_runs_total\{queue="leases"\} [1-9]/m,
    /^motelet_queue_depth\{queue="pods"\} \d/m,
    /^motelet_api_request_seconds_count\{method="PATCH"\} [1-9]/m,
    /^motelet_api_requests_waiting\{priority="lease"\} \d/m,
    /^motelet_device_bytes_total\{direction="received"\} [1-9]/m,
    /^motelet_device_connections_total [1-9]/m,
  ])
    assert.match(text, series);
  assert.not.match(text, 'storm-');
});

test.run();
