// Stock devices in a process of their own. Imported, it starts that process; forked, it is that process.
import { fork } from 'node:child_process';
import { EventEmitter } from 'node:events';
import { fileURLToPath } from 'node:url';
import { connect } from 'mqtt';
import { TasmotaPlug } from '../../devices/simulator/tasmota/plug.ts';
import type { Context } from '../support/suite.ts';
import type { Order } from './crowd.ts';

type Login = Order['devices'][number] & { url: string };
const SENSORS = Array.from({ length: 10 }, (_, at) => `sensor_${at}`);

export const now = () => performance.timeOrigin + performance.now();

/** `commands` emits a device's username, with the time, when a command to switch reaches it. */
export function startStockCrowd({ defer }: Context, order: Order) {
  const child = fork(fileURLToPath(import.meta.url), {
    execArgv: [...process.execArgv, '--max-old-space-size=4096'],
  });
  const commands = new EventEmitter();
  child.on('message', ([username, time]: [string, number]) => commands.emit(username, time));
  defer(() => child.kill('SIGKILL'));
  child.send(order);
  return { commands };
}

/** One message a second, with ten values. */
function tasmota(login: Login, at: number) {
  const plug = new TasmotaPlug({
    ...login,
    mac: (0x020000000000 + at).toString(16).padStart(12, '0').toUpperCase(),
    onCommand: (name, payload) => /^power/i.test(name) && payload && process.send!([login.username, now()]),
  });
  const { firmware } = plug;
  void plug.run(new AbortController().signal);
  setInterval(() => {
    const sensors = { Time: new Date().toISOString().slice(0, 19), ENERGY: firmware.meter.read(true, true) };
    firmware.publish(`${firmware.state.path('tele')}SENSOR`, sensors);
  }, 1000);
}

/** As ESPHome does it: ten messages a second, with one value each. */
function homeAssistant({ url, username, password }: Login, at: number) {
  const name = `node-${at}`;
  const will = { topic: `${name}/status`, payload: Buffer.from('offline'), retain: true };
  const client = connect(url, { username, password, will });
  const dev = { ids: name, name, sw: '2026.1.0', mdl: 'esp32dev', mf: 'Espressif' };
  function describe(platform: string, id: string, more: object) {
    const config = { name: id, stat_t: `${name}/${id}/state`, avty_t: will.topic, uniq_id: id, dev, ...more };
    client.publish(`homeassistant/${platform}/${name}/${id}/config`, JSON.stringify(config), {
      retain: true,
    });
  }
  client.on('error', () => {});
  client.on('connect', () => {
    client.subscribe(`${name}/power/command`);
    for (const id of SENSORS) describe('sensor', id, { unit_of_meas: 'W' });
    describe('switch', 'power', { cmd_t: `${name}/power/command` });
    client.publish(will.topic, 'online', { retain: true });
  });
  client.on('message', (_, payload) => {
    process.send!([username, now()]);
    client.publish(`${name}/power/state`, payload, { retain: true });
  });
  let tick = 0;
  setInterval(() => {
    tick++;
    for (const id of client.connected ? SENSORS : [])
      client.publish(`${name}/${id}/state`, (200 + 50 * Math.sin(tick)).toFixed(1), { retain: true });
  }, 1000);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  process.on('disconnect', () => process.exit());
  process.on('message', ({ url, devices }: Order) => {
    // It spreads their seconds, and their joining.
    for (const [at, device] of devices.entries())
      setTimeout(at % 2 === 0 ? tasmota : homeAssistant, 37 * at, { ...device, url }, at);
  });
}
