import { randomBytes } from 'node:crypto';
import net from 'node:net';
import tls from 'node:tls';
import mqtt, { type MqttClient } from 'mqtt';
import { acceptAnyBytesAsPong } from '../../../../src/protocol/keepalive.ts';
import type { BrokerAddress } from '../driver-kit/broker-address.ts';
import { withoutLargePackets } from './large-packets.ts';
import { SITE_LIMITS } from './limits.ts';

const KEEPALIVE_SECONDS = 20;

export interface BrokerLogin extends BrokerAddress {
  username: string | undefined;
  password: string | undefined;
  timeoutMs: number;
}

/** A client for one connection, which is under way. It has a clean session and no will, so it leaves nothing behind. */
export function connectClient(login: BrokerLogin, onTooLarge: (topic: string) => void): MqttClient {
  const { protocol, host, port, servername, username, password, timeoutMs } = login;
  const socket = protocol === 'mqtts' ? tls.connect({ host, port, servername }) : net.connect({ host, port });
  const packets = socket.setNoDelay(true).pipe(withoutLargePackets(SITE_LIMITS.packetBytes, onTooLarge));
  // That is how mqtt.js reads its stream.
  socket.pipe = packets.pipe.bind(packets);
  const client = new mqtt.MqttClient(() => socket, {
    // An id that another client has would disconnect that one.
    clientId: `motelet${randomBytes(8).toString('hex')}`,
    username,
    password,
    keepalive: KEEPALIVE_SECONDS,
    connectTimeout: timeoutMs,
    reconnectPeriod: 0,
    resubscribe: false,
    queueQoSZero: false,
    writeCache: false,
  });
  acceptAnyBytesAsPong(client);
  // mqtt.js keeps some of its stream's errors to itself.
  socket.on('error', (error) => client.emit('error', error));
  return client;
}
