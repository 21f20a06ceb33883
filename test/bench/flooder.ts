// The other process of flood.ts: it holds sockets that never log in, and floods as one device, on loopback.
import { connect, type Socket } from 'node:net';
import { encodeBody, encodeEnvelope, MsgKind, wire, type Envelope } from '../../src/protocol/envelope.ts';
import type { Login } from '../support/fleet.ts';
import { connectPacket, mqttString, packet } from '../support/mqtt-bytes.ts';

export interface Order {
  port: number;
  login: Login;
  idleSockets: number;
  what: 'status' | 'tiny' | 'large' | 'pings';
  /** It drops its connection for a new one this often. It always comes back at once when it is cut off. */
  reconnectMs?: number;
}

const BATCH_BYTES = 64 * 1024;
const CONNACK = Buffer.of(0x20, 2, 0, 0);

const { port, login, idleSockets, what, reconnectMs }: Order = JSON.parse(process.argv[2]!);
const dial = () => connect({ host: '127.0.0.1', port }).on('error', () => {});
const publish = (envelope: Partial<Envelope>) =>
  packet(0x30, mqttString(`${login.topicNamespace}/msg`), Buffer.from(encodeEnvelope(envelope)));
const status = encodeBody(wire.NodeStatusMsg, { conditions: { ready: 1 }, capacity: { cpuCount: 2 } });
const one = {
  status: publish({ kind: MsgKind.NODE_STATUS, complete: true, payload: status }),
  tiny: publish({ kind: MsgKind.DATA, sid: 7, payload: Buffer.alloc(1) }),
  large: publish({ kind: MsgKind.DATA, sid: 7, payload: Buffer.alloc(1_000_000) }),
  pings: packet(0xc0),
}[what];
const batch = Buffer.concat(Array(Math.ceil(BATCH_BYTES / one.length)).fill(one));

/** Every other one stops halfway through its CONNECT. */
function sit(index: number): Promise<unknown> {
  const socket = dial().on('close', () => void sit(index));
  if (index % 2) socket.write(connectPacket(login).subarray(0, 20));
  return new Promise((resolve) => socket.resume().once('connect', resolve));
}

function pour(socket: Socket) {
  socket.write(batch, (error) => error || setImmediate(pour, socket));
}

function flood() {
  const socket = dial().on('close', flood);
  socket.write(connectPacket(login));
  socket.once('data', (answer: Buffer) => {
    if (!answer.equals(CONNACK)) return;
    socket.write(packet(0x82, Buffer.of(0, 1), mqttString(`${login.topicNamespace}/cmd`), Buffer.of(0)));
    socket.once('data', () => pour(socket));
    if (reconnectMs) setTimeout(() => socket.destroy(), reconnectMs);
  });
}

process.once('disconnect', () => process.exit());
await Promise.all(Array.from({ length: idleSockets }, (_, index) => sit(index)));
flood();
process.send!('flooding');
