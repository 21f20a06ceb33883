import { createHash } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { BATCH, type SimulatorOptions } from './simulator.ts';
import { TasmotaPlug } from './tasmota/plug.ts';

/** The shortest that Tasmota allows, so that there is something to watch. */
const TELE_PERIOD_MS = 10_000;
const COUNT_MS = 500;

/** The same at each run, so that a plug keeps its Peripheral. It is from the range that no maker has. */
function macOf(username: string): string {
  return `02${createHash('sha256').update(username).digest('hex').slice(0, 10)}`.toUpperCase();
}

/** Keeps the devices powered, as Tasmota plugs, until `signal` aborts. */
export async function runPlugs(options: SimulatorOptions, signal: AbortSignal): Promise<void> {
  const { url, ca, devices } = options;
  const plugs: TasmotaPlug[] = [];
  const running: Promise<void>[] = [];
  const count = (): number => plugs.filter(({ firmware }) => firmware.isConnected).length;
  const counting = setInterval(() => options.onChange(count()), COUNT_MS);
  setMaxListeners(0, signal);
  for (const { username, password } of devices) {
    const plug = new TasmotaPlug({
      url,
      ca,
      username,
      password,
      mac: macOf(username),
      telePeriodMs: TELE_PERIOD_MS,
    });
    plugs.push(plug);
    running.push(plug.run(signal));
    if (running.length % BATCH.size === 0) await sleep(BATCH.pauseMs);
  }
  await Promise.all(running);
  clearInterval(counting);
}
