// MQTT by hand, for what a client library would refuse to send.
import { once } from 'node:events';
import { connect } from 'node:net';

export function packetHeader(firstByte: number, length: number) {
  const bytes = [firstByte];
  for (; length > 127; length = Math.floor(length / 128)) bytes.push((length % 128) + 128);
  return Buffer.from([...bytes, length]);
}

export function packet(firstByte: number, ...parts: Buffer[]) {
  const body = Buffer.concat(parts);
  return Buffer.concat([packetHeader(firstByte, body.length), body]);
}

export function mqttString(text: string) {
  const bytes = Buffer.from(text);
  return Buffer.concat([Buffer.of(bytes.length >> 8, bytes.length & 0xff), bytes]);
}

export function connectPacket({ username, password }: { username: string; password: string }) {
  const versionFlagsAndKeepalive = Buffer.of(4, 0xc2, 0, 0);
  return packet(
    0x10,
    mqttString('MQTT'),
    versionFlagsAndKeepalive,
    ...['id', username, password].map(mqttString),
  );
}

/** Sends the bytes to a loopback port, and resolves once the other side has hung up. */
export async function sendUntilClosed(port: number, bytes: Buffer | string) {
  const socket = connect({ host: '127.0.0.1', port });
  await once(socket, 'connect');
  socket.write(bytes);
  await new Promise((resolve) =>
    socket
      .on('error', () => {})
      .on('close', resolve)
      .resume(),
  );
}
