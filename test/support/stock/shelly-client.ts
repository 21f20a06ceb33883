// A simulated Shelly on a real MQTT connection.
import mqtt from 'mqtt';
import type { Context } from '../suite.ts';
import type { ShellyModel } from './shelly-models.ts';
import { Shelly, type Dial } from './shelly.ts';

/** Not yet connected. */
export function shellyClient(
  { defer }: Context,
  { url, username, password }: { url: string; username?: string; password?: string },
  model: ShellyModel,
  prefix?: string,
) {
  const dial: Dial = (will, deliver) => {
    const options = { username, password, clientId: model.id, keepalive: 60, reconnectPeriod: 0 };
    const client = mqtt.connect(url, { ...options, will: { ...will, retain: true } });
    client.on('message', deliver).on('error', () => {});
    return {
      accepted: new Promise((resolve) => client.once('connect', resolve)),
      subscribe: (filter) => void client.subscribe(filter, { qos: 1 }, () => {}),
      publish: (topic, payload, retain) => void client.publish(topic, payload, { qos: 1, retain }, () => {}),
      // What it has published still leaves, and nothing more is read.
      drop: () => setImmediate(() => (client.connected ? client.stream.end() : client.end(true))),
    };
  };
  const shelly = new Shelly(model, dial, prefix);
  defer(() => shelly.powerOff());
  return shelly;
}
