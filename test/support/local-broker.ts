import { once } from 'node:events';
import { connect } from 'node:net';
import { EmbeddedBroker } from '../../src/broker/embedded/embedded-broker.ts';
import { BROKER_LIMITS } from '../../src/broker/limits.ts';
import type { Faults } from '../../src/telemetry/faults.ts';
import { connectPacket, mqttString, packet } from './mqtt-bytes.ts';
import type { Context } from './suite.ts';
import type { Cause } from '../../src/formats/cause.ts';
import type { AuthHooks } from '../../src/broker/auth-hooks.ts';
import { BUILT_IN_DIALECTS } from '../../src/gateway/dialects.ts';

export const PASSWORD = 'right';
export const subscribePacket = (device: string) =>
  packet(0x82, Buffer.of(0, 1), mqttString(`${device}/cmd`), Buffer.of(1));

/** The same rule as PacketSizes has, for a stream that is all there. */
export function announcesTooMuch(bytes: Buffer) {
  for (
    let at = 1, limit = BROKER_LIMITS.connectPacketBytes;
    at < bytes.length;
    limit = BROKER_LIMITS.packetBytes
  ) {
    let length = 0;
    for (let digits = 0, byte = 0x80; byte & 0x80 && at < bytes.length; digits++) {
      byte = bytes[at++]!;
      length += (byte & 0x7f) * 128 ** digits;
      if (length > limit || (digits === 3 && byte & 0x80)) return true;
    }
    at += length + 1;
  }
  return false;
}

/** For one test. */
export function lower({ defer }: Context, limits: Partial<typeof BROKER_LIMITS>) {
  const usual = { ...BROKER_LIMITS };
  Object.assign(BROKER_LIMITS, limits);
  defer(() => Object.assign(BROKER_LIMITS, usual));
}

/** Keeps every report, where the real one logs only a few. */
export function recordingFaults() {
  const reported: { kind: string; sender: string; detail: string }[] = [];
  const report: Faults['report'] = (kind, sender, detail) => void reported.push({ kind, sender, detail });
  return { reported, faults: { report, count: (kind: string) => report(kind, '', '') } as Faults };
}

/** Our broker in this process. It lets in any name with PASSWORD, and echoes what a device publishes. */
export async function startLocalBroker({ defer }: Context, hooks: Partial<AuthHooks> = {}) {
  const { reported, faults } = recordingFaults();
  const connections = { opened: 0, closed: [] as Cause[] };
  const schemes = BUILT_IN_DIALECTS.map((create) => create({ faults } as any).topics);
  const authHooks: AuthHooks = {
    login: async ({ username, password }) =>
      String(password) === PASSWORD
        ? { device: username, topicNamespace: username }
        : { reason: 'WrongPassword', message: 'wrong' },
    refused() {},
    expectedDialect: () => 'motelet',
    admit: () => true,
    opened() {},
    relay: async () => false,
    connected(connection) {
      connections.opened++;
      connection.listen({
        message: (payload) => connection.publish(`${connection.identity.topicNamespace}/cmd`, payload),
        closed: (cause) => connections.closed.push(cause),
      });
    },
    ...hooks,
  };
  const broker = new EmbeddedBroker({ authHooks, schemes, faults, balancers: [] });
  defer(() => broker.close());
  const port = Number(new URL(await broker.listen({ scheme: 'mqtt', host: '127.0.0.1', port: 0 })).port);

  async function dial() {
    const socket = connect({ host: '127.0.0.1', port, noDelay: true }).on('error', () => {});
    const closed = new Promise((resolve) => socket.once('close', resolve));
    await once(socket.resume(), 'connect');
    /** Resolves to the answer, and rejects if the broker hangs up instead. */
    async function ask(bytes: Buffer): Promise<Buffer> {
      socket.write(bytes);
      const hungUp = closed.then(() => Promise.reject(new Error('the broker hung up')));
      return (await Promise.race([once(socket, 'data'), hungUp]))[0];
    }
    return {
      socket,
      closed,
      ask,
      async logIn(username: string) {
        await ask(connectPacket({ username, password: PASSWORD }));
        await ask(subscribePacket(username));
        return this;
      },
      async isServed(device: string) {
        const echo = await ask(packet(0x30, mqttString(`${device}/msg`), Buffer.from('echo')));
        return echo.equals(packet(0x30, mqttString(`${device}/cmd`), Buffer.from('echo')));
      },
    };
  }
  return { broker, port, reported, connections, dial };
}
