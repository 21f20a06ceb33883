// A site's own Mosquitto, and devices on it.
import { writeFileSync } from 'node:fs';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import mqtt, { type IClientOptions } from 'mqtt';
import { freePort } from '../../../src/dev/ports.ts';
import { startDaemon } from '../daemon.ts';
import { sharedDirectory } from '../processes.ts';
import { requirePrograms } from '../programs.ts';
import type { Context } from '../suite.ts';

export const SITE_LOGIN = { username: 'shop', password: 'open-sesame' };

export type SiteBroker = Awaited<ReturnType<typeof startSiteBroker>>;

/** It stores nothing across a restart. `more` is the rest of its configuration. */
export async function startSiteBroker(context: Context, more = '') {
  requirePrograms('mosquitto', 'mosquitto_passwd');
  const directory = sharedDirectory();
  const port = await freePort();
  const passwords = join(directory, 'passwords');
  const file = join(directory, 'mosquitto.conf');
  writeFileSync(passwords, `${SITE_LOGIN.username}:${SITE_LOGIN.password}\n`);
  execFileSync('mosquitto_passwd', ['-U', passwords]);
  writeFileSync(file, `password_file ${passwords}\nlistener ${port} 127.0.0.1\n${more}\n`);
  const daemon = await startDaemon(context, ['mosquitto', '-c', file], port);
  const url = `mqtt://127.0.0.1:${port}`;

  /** A client that does not reconnect, with all that it has heard on these filters. */
  async function client(filters: string[] = [], options: IClientOptions = {}) {
    const connected = await mqtt.connectAsync(url, { ...SITE_LOGIN, reconnectPeriod: 0, ...options });
    const heard: string[] = [];
    connected
      .on('error', () => {})
      .on('message', (topic, payload) => heard.push(`${topic} ${String(payload)}`));
    context.defer(() => connected.endAsync(true));
    if (filters.length > 0) await connected.subscribeAsync(filters);
    const say = (topic: string, payload: string | object, retain = false) =>
      connected.publishAsync(topic, typeof payload === 'string' ? payload : JSON.stringify(payload), {
        retain,
        qos: 1,
      });
    return Object.assign(connected, { heard, say });
  }

  /** A Home Assistant device with a switch `pump`, a sensor `level` and a button `flush`. It starts with its pump off. */
  async function tank(id = 'tank', { describes = true, retains = true, pump = 'OFF' } = {}) {
    const will = { topic: `${id}/status`, payload: Buffer.from('offline'), retain: true };
    const device = await client([`${id}/+/set`], { will });
    device.on('message', (topic, payload) => {
      if (topic === `${id}/pump/set`) device.publish(`${id}/pump`, (pump = String(payload)));
    });
    const shared = { device: { identifiers: id, name: 'Rain tank' }, availability_topic: will.topic };
    const configs = {
      [`switch/${id}/pump`]: { state_topic: `${id}/pump`, command_topic: `${id}/pump/set` },
      [`sensor/${id}/level`]: { state_topic: `${id}/level`, unit_of_measurement: 'cm' },
      [`button/${id}/flush`]: { command_topic: `${id}/flush/set` },
    };
    for (const [path, config] of Object.entries(describes ? configs : {}))
      await device.say(`homeassistant/${path}/config`, { ...shared, ...config }, retains);
    await device.say(will.topic, 'online', true);
    await device.say(`${id}/pump`, pump);
    return device;
  }

  return { ...daemon, port, url, client, tank };
}
