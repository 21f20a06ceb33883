import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathOf } from '../../src/kube/paths.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { inspect } from '../support/inspector.ts';
import type { Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { register, startCrowd } from './crowd.ts';
import { idleCosts, LONG_WAIT, quiet, settled } from './gateway-costs.ts';
import { measure, median, percentile, report } from './report.ts';
import { now, startStockCrowd } from './stock-crowd.ts';

const COUNT = 2000;
const KIB = 2 ** 10;

/** After a collection, so that what its start left behind is not taken off the devices' share. */
async function emptyBytes(fleet: Fleet) {
  await (
    await inspect(fleet)
  )();
  await sleep(20_000);
  return fleet.gateway.residentBytes();
}

async function nativeBytes() {
  let bytes = 0;
  await measure(async (context) => {
    const fleet = await startFleet(context);
    const empty = await emptyBytes(fleet);
    startCrowd(context).connect({ url: fleet.url, devices: await register(fleet, 'native', COUNT) });
    await settled(fleet, COUNT);
    await quiet(fleet);
    bytes = ((await idleCosts(fleet, 25)).residentBytes - empty) / COUNT;
  });
  return bytes;
}

async function connectedPeripherals(fleet: Fleet): Promise<any[]> {
  await sleep(15_000);
  const { items } = await fleet.admin.get<any>(pathOf('peripherals'));
  return items.filter(({ status }: any) => status?.properties?.length >= 10);
}

/** From before the operator's request to the API server, until the device has the command. */
async function desiredMs(
  fleet: Fleet,
  { commands }: ReturnType<typeof startStockCrowd>,
  { metadata, spec }: any,
) {
  const properties = spec.properties.map((each: any) =>
    each.name === 'power' ? { ...each, desired: 'true' } : each,
  );
  const arrival = once(commands, `default/${spec.deviceName}`, { signal: AbortSignal.timeout(60_000) });
  const startedAt = now();
  await fleet.admin.patch(pathOf('peripherals', metadata), 'merge', { spec: { properties } });
  return (await arrival)[0] - startedAt;
}

export async function stockFleet(context: Context) {
  const native = await nativeBytes();
  const fleet = await startFleet(context);
  const empty = await emptyBytes(fleet);
  const crowd = startStockCrowd(context, { url: fleet.url, devices: await register(fleet, 'stock', COUNT) });
  const isAll = async () => (await connectedPeripherals(fleet)).length === COUNT;
  await until('every Peripheral to have its values', isAll, LONG_WAIT);
  // Until the first reports, which come at every interval, are over.
  await sleep(100_000);
  const { residentBytes, writes, cpuMs } = await idleCosts(fleet, 100);
  const resident = (residentBytes - empty) / COUNT;
  report('resident memory per native device, idle', native / KIB, 'KiB');
  report('per stock device with ten values a second', resident / KIB, 'KiB');
  report('stock against native', resident / native, '×', { under: 2 });
  report('API writes per device in 10 s, with its Lease', writes / 6 / COUNT, 'writes', { under: 1 });
  report("the gateway's share of one core", cpuMs / 600, '%');
  const peripherals = await connectedPeripherals(fleet);
  const ages = peripherals.map(
    ({ status }) => Date.now() - Math.max(...status.properties.map(({ time }: any) => Date.parse(time))),
  );
  report('the oldest readings in the cluster', Math.max(...ages) / 1000, 's', { under: 30 });
  const times: number[] = [];
  for (const peripheral of peripherals.slice(0, 200)) {
    await sleep(100);
    times.push(await desiredMs(fleet, crowd, peripheral));
  }
  report('from a patch of desired to the device, median', median(times), 'ms', { under: 100 });
  report('the same, 95th percentile', percentile(times, 0.95), 'ms', { under: 100 });
  report('devices that are still online', await fleet.metric('motelet_devices', /online/), 'devices', {
    atLeast: COUNT,
  });
}
