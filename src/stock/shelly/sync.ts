// Keeps a device's description and values current for as long as one connection lasts.
import type { Connection, Device } from './device.ts';
import { readDynamic, readInfo, readStatus, type DeviceInfo } from './readings.ts';
import type { Facts } from './components/record.ts';
import { pause, untilSilence } from './waiting.ts';

/** A device that wakes sends its whole status unasked, unless its notifications are off. It stays for 2 s. */
const FULL_STATUS_MS = 750;
const UNANSWERED_MS = 30_000;
/** A script may change the config all the time. */
const RESYNC_MS = 10_000;
const MAX_RETRY_MS = 3_600_000;

/** An update ends in a restart. If that wake was missed, the offer or the config shows it. */
function mayHaveNewInfo({ facts, cfgRev }: Device, { sys }: Connection): boolean {
  return (
    !facts?.firmware ||
    sys?.boot !== 'deepsleep_wake' ||
    sys.offered !== facts.offered ||
    cfgRev !== facts.cfgRev
  );
}

async function readSleeper(device: Device, connection: Connection, signal: AbortSignal): Promise<Facts> {
  const wait = { what: 'its status', silenceMs: FULL_STATUS_MS, signal };
  // It publishes nothing until the CONNACK has crossed the link.
  const hasSpoken = (): boolean => !!(connection.hasBirth || connection.sys);
  await untilSilence(device.context, { ...wait, silenceMs: UNANSWERED_MS }, hasSpoken);
  if (!(await untilSilence(device.context, wait, () => connection.sys))) await readStatus(device, signal);
  return mayHaveNewInfo(device, connection) ? readInfo(device, signal) : (device.facts as Facts);
}

/** Nothing in a status shows the version, and the device may have been updated while it was away. */
async function readAwake(device: Device, isStatusDue: boolean, signal: AbortSignal): Promise<DeviceInfo> {
  const [info] = await Promise.all([readInfo(device, signal), isStatusDue && readStatus(device, signal)]);
  return info;
}

/** Resolves to the revision of the config that it has read. */
async function syncOnce(device: Device, connection: Connection): Promise<number | undefined> {
  const { signal } = connection.ending;
  const { components } = device;
  const isFirst = !connection.isSynced;
  const layoutOf = (facts: Facts | undefined): string =>
    JSON.stringify([facts?.name, facts?.firmware, facts?.wakeSeconds, components.stored]);
  const earlierLayout = layoutOf(device.facts);
  const { name, model, firmware } = await (isFirst && device.isSleeper
    ? readSleeper(device, connection, signal)
    : readAwake(device, !isFirst || !connection.sys, signal));
  const { cfgRev, facts: earlier } = device;
  const { wakeSeconds, offered } = connection.sys ?? {};
  const facts = { name, model, firmware, cfgRev, wakeSeconds, offered: wakeSeconds ? offered : undefined };
  const isStale = !earlier || cfgRev !== earlier.cfgRev || firmware !== earlier.firmware;
  // A device that sleeps has no dynamic components.
  if (!wakeSeconds && (isStale || components.hasDynamic))
    await readDynamic(device, isStale, signal).catch((error: unknown) => {
      // The rest of the device is of use without them.
      if (!signal.aborted) device.publish({ ...facts, cfgRev: undefined });
      throw error;
    });
  signal.throwIfAborted();
  if (isStale) components.dropAbsent();
  // A thermostat's target is config. Its revision alone is stored once for each connection at most.
  if (isFirst || layoutOf(facts) !== earlierLayout) device.publish(facts);
  return cfgRev;
}

/** A site's broker may have another host, which may still have requests. */
function offerSleep(device: Device, connection: Connection): void {
  const { context, rpc } = device;
  if (context.isShared || !device.isSleeper) return;
  context.requestSleep(() => {
    if (device.connection !== connection) return;
    const pending = rpc.begin(device, { method: 'Mqtt.EndOfQueue', params: {} });
    pending.end();
    context.announce(`${device.prefix}/rpc`, pending.payload);
    device.disconnect();
  });
}

/** Not `context.until`, which would look at every device of a site after each message. */
function whenChanged(device: Device, connection: Connection, cfgRev: number | undefined): Promise<void> {
  return new Promise((resolve) => {
    connection.onNews = () => {
      if (device.cfgRev !== cfgRev || device.components.hasGrown) resolve();
    };
    connection.onNews();
  });
}

/** Does nothing more once the connection has ended. It never rejects. */
export async function keepInSync(device: Device, connection: Connection): Promise<void> {
  const { context } = device;
  const { signal } = connection.ending;
  const setProblem = (problem?: string): void => {
    context.setProblem(device.id, `the Shelly at ${device.prefix}`);
    if (problem) context.setProblem(device.id, `the Shelly at ${device.prefix}`, problem);
  };
  let retryMs = RESYNC_MS;
  let cfgRev: number | undefined;
  const isOver = (): boolean => signal.aborted || context.closed.aborted;
  void pause(context, UNANSWERED_MS, signal).then((isSilent) => {
    const isUnanswered = isSilent && !connection.isSynced && retryMs === RESYNC_MS;
    if (isUnanswered) setProblem('it does not answer; is RPC over MQTT enabled?');
  });
  while (!isOver()) {
    try {
      const isFirst = !connection.isSynced;
      if (isFirst || device.cfgRev !== cfgRev) cfgRev = await syncOnce(device, connection);
      else device.publish(device.facts as Facts);
      connection.isSynced = true;
      retryMs = RESYNC_MS;
      setProblem();
      device.setAbsence(connection.conflict);
      if (isFirst) offerSleep(device, connection);
      else await pause(context, RESYNC_MS, signal);
      await whenChanged(device, connection, cfgRev);
    } catch (error) {
      if (isOver()) return;
      setProblem((error as Error).message);
      const waitMs = retryMs;
      retryMs = Math.min(2 * retryMs, MAX_RETRY_MS);
      await pause(context, waitMs, signal);
    }
  }
}
