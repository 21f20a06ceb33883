import mqtt, { type MqttClient } from 'mqtt';
import { brokerAddressOf, brokerUrlOf } from './driver-kit/broker-address.ts';
import {
  BadRequest,
  NoAnswer,
  type Connection,
  type Connector,
  type DriverContext,
} from './driver-kit/driver.ts';

const PARAMS = ['username', 'password', 'topic'];
/** Beyond this much that the broker has not taken, readings are dropped. */
const MAX_UNSENT_BYTES = 1024 * 1024;

/** A metrics reporter: a connection whose `write` publishes a value to the topic in its params. */
export async function openReporter(
  { method, target, params }: Connector,
  { access, timeoutMs }: DriverContext,
): Promise<Connection> {
  const url = brokerUrlOf(target);
  const unknown = Object.keys(params).find((name) => !PARAMS.includes(name));
  if (method !== 'mqtt' || !url)
    throw new Error('a metrics reporter has the method mqtt, and a target such as mqtt://HOST:1883');
  if (unknown) throw new Error(`unknown param "${unknown}"; the params are ${PARAMS.join(', ')}`);
  const { username, password } = params;
  const options = { ...(await brokerAddressOf(url, access)), username, password };
  const client: MqttClient = await mqtt.connectAsync(
    '',
    { ...options, reconnectPeriod: 0, connectTimeout: timeoutMs, writeCache: false },
    false,
  );
  client.on('error', () => {});
  const check = async (): Promise<void> => {
    if (!client.connected) throw new Error('the broker has closed the connection');
  };
  return {
    check,
    read: () => Promise.reject(new BadRequest('a metrics reporter has nothing to read')),
    async write({ topic = params.topic }, value, beforeSend) {
      await check();
      if (!topic || /[#+\0]/.test(topic))
        throw new BadRequest('a metric that is reported needs a param "topic", without wildcards');
      if (client.stream.writableLength >= MAX_UNSENT_BYTES)
        throw new NoAnswer(`the broker is behind by the limit of ${MAX_UNSENT_BYTES} bytes`);
      beforeSend?.();
      client.publish(topic, value);
    },
    close: () => void client.end(true),
  };
}
