// Our broker in this process, with topic spaces whose listener only takes notes.
import mqtt, { type IClientOptions, type IPublishPacket } from 'mqtt';
import mqttPacket, { type Packet } from 'mqtt-packet';
import type { AuthHooks, ExpectedDialect } from '../../src/broker/auth-hooks.ts';
import type { TopicSpace } from '../../src/broker/topic-space.ts';
import { startLocalBroker } from './local-broker.ts';
import type { Context } from './suite.ts';
import { until } from './until.ts';

export const DEVICE = 'site/plug';
export const OWN = `motelet/${DEVICE}`;

export type LocalSpaces = Awaited<ReturnType<typeof startSpaces>>;

export const willOn = (topic: string, text = 'gone', retain = false) => ({
  will: { topic, payload: Buffer.from(text), qos: 1 as const, retain },
});

const brief = (payload: Buffer | string) =>
  payload.length > 100 ? `${payload.length} bytes` : String(payload);

/** Any name gets in with any password, which is its credential. */
export async function startSpaces(context: Context, hooks: Partial<AuthHooks> = {}) {
  const spaces: TopicSpace[] = [];
  /** All that the listeners hear. */
  const events: string[] = [];
  const expected = new Map<string, ExpectedDialect>();
  const local = await startLocalBroker(context, {
    login: async ({ username, password }) => ({
      device: username,
      topicNamespace: `motelet/${username}`,
      credential: String(password),
    }),
    expectedDialect: ({ device }) => expected.get(device),
    opened(space) {
      spaces.push(space);
      space.listen({
        joined: (will) => events.push(will ? `joined ${will.topic}` : 'joined'),
        subscribed: (filter) => events.push(`subscribed ${filter}`),
        message: ({ topic, payload, isWill }) =>
          events.push(`${isWill ? 'will ' : ''}${topic} ${brief(payload)}`),
        superseded: () => events.push('superseded'),
        emptied: ({ reason }) => events.push(`emptied ${reason}`),
        closed: ({ reason }) => events.push(`closed ${reason}`),
      });
    },
    ...hooks,
  });

  /** mqtt.js. `heard` has each message as `topic payload`, with `retained ` in front if it has that flag. */
  async function connect(options: IClientOptions = {}) {
    const defaults = { username: DEVICE, password: 'secret', reconnectPeriod: 0 };
    const client = await mqtt.connectAsync(
      `mqtt://127.0.0.1:${local.port}`,
      { ...defaults, ...options },
      false,
    );
    const heard: string[] = [];
    const packets: IPublishPacket[] = [];
    client.on('error', () => {});
    client.on('message', (topic, payload, packet) => {
      heard.push(`${packet.retain ? 'retained ' : ''}${topic} ${brief(payload)}`);
      packets.push(packet);
    });
    context.defer(() => client.endAsync(true));
    let marks = 0;
    return Object.assign(client, {
      heard,
      packets,
      closed: new Promise((resolve) => client.once('close', () => resolve(undefined))),
      send: (topic: string, payload: string | Buffer, retain = false) =>
        client.publishAsync(topic, payload, { qos: 1, retain }),
      /** Resolves to all that it has heard, once a mark of its own has come back behind that. */
      async drained() {
        const mark = `$mark/${client.options.clientId}/${++marks}`;
        await client.subscribeAsync(mark);
        client.publish(mark, '');
        await until('its mark', () => heard.includes(`${mark} `));
        return heard.filter((each) => !each.startsWith('$mark/'));
      },
    });
  }

  /** By hand, for what mqtt.js would not send. */
  async function connectRaw(fields: object | Buffer = {}) {
    const { socket, closed } = await local.dial();
    const received: any[] = [];
    const parser = mqttPacket.parser().on('packet', (packet) => received.push(packet));
    const encode = (each: object) => (Buffer.isBuffer(each) ? each : mqttPacket.generate(each as Packet));
    const write = (...packets: object[]) => socket.write(Buffer.concat(packets.map(encode)));
    const all = (cmd: string) => received.filter((each) => each.cmd === cmd);
    const has = (count: number, cmd: string) => until(`${count} of ${cmd}`, () => all(cmd).length >= count);
    const login = { cmd: 'connect', clientId: '', username: DEVICE, password: 'secret', keepalive: 0 };
    socket.on('data', (bytes) => parser.parse(bytes));
    context.defer(() => socket.destroy());
    write(Buffer.isBuffer(fields) ? fields : { ...login, ...fields });
    await has(1, 'connack');
    return { socket, closed, received, write, all, has };
  }

  return {
    ...local,
    spaces,
    events,
    expected,
    connect,
    connectRaw,
    hears: (event: string) => until(event, () => events.includes(event)),
    reasons: () => local.reported.map(({ kind }) => kind),
  };
}

export const subscribe = (...topics: string[]) => ({
  cmd: 'subscribe',
  messageId: 1,
  subscriptions: topics.map((topic) => ({ topic, qos: 0 })),
});

export const publish = (topic: string, payload: string | Buffer, fields = {}) => ({
  cmd: 'publish',
  topic,
  payload,
  ...fields,
});
