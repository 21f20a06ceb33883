import type { MqttClient } from 'mqtt';

/** On a full link the answer to a ping waits behind other packets. So any byte that comes after the ping will do. */
export function acceptAnyBytesAsPong(client: MqttClient): void {
  const ping = client.sendPing.bind(client);
  const timeOut = client.onKeepaliveTimeout.bind(client);
  let hasHeard = false;
  client.stream.on('data', () => (hasHeard = true));
  client.sendPing = () => {
    hasHeard = false;
    ping();
  };
  client.onKeepaliveTimeout = () => (hasHeard ? client.sendPing() : timeOut());
}
