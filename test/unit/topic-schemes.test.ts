import { PassThrough } from 'node:stream';
import * as assert from 'uvu/assert';
import { ClientHandler } from '../../src/broker/embedded/client-handler.ts';
import type { Connection } from '../../src/broker/connection.ts';
import { RateLimiters } from '../../src/broker/rate-limiters.ts';
import type { TopicScheme } from '../../src/broker/topic-scheme.ts';
import { jsonDialect } from '../../src/dialects/motelet/json/dialect.ts';
import { protobufDialect } from '../../src/dialects/motelet/protobuf.ts';
import { suite } from '../support/suite.ts';

const test = suite("how a client's topics choose its dialect");

const SCHEMES = {
  protobuf: protobufDialect({} as any).topics,
  json: jsonDialect({} as any).topics,
  plug: {
    maySubscribe: (_, filter) => filter === 'cmnd/#',
    mayPublish: (_, topic) => topic.startsWith('tele/'),
    describe: () => 'under tele and cmnd',
    isBirth: (_, { topic, payload }) => topic === 'tele/LWT' && String(payload) === 'Online',
  } satisfies TopicScheme,
};

/** `heard` has all that the rest of the gateway learns, and what the client is sent. */
async function logIn(outcome: object = { device: 'a/b', topicNamespace: 'n' }) {
  const heard: string[] = [];
  const nameOf = (scheme: TopicScheme) => Object.entries(SCHEMES).find(([, each]) => each === scheme)![0];
  const authHooks = {
    login: async () => outcome,
    refused() {},
    expectedDialect: () => 'motelet',
    connected(connection: Connection, scheme: TopicScheme) {
      heard.push(`opened ${nameOf(scheme)}`);
      connection.listen({
        message: (payload, topic) => heard.push(`${topic} ${String(payload)}`),
        closed: ({ reason }) => heard.push(`closed ${reason}`),
      });
    },
    relay: async (_: Connection, payload: Buffer, scheme: TopicScheme) =>
      heard.push(`relayed ${nameOf(scheme)} ${String(payload)}`) > 0,
  };
  const faults = { report: (_: string, __: string, message: string) => heard.push(message) };
  const client = {
    publish: (topic: string) => heard.push(`sent ${topic}`),
    pause: () => () => {},
    close() {},
  };
  const context = { authHooks, faults, schemes: Object.values(SCHEMES), rateLimiters: new RateLimiters() };
  const pending = { address: '', settle() {} };
  const handler = new ClientHandler(client as any, new PassThrough() as any, pending as any, context as any);
  await handler.authenticate(Buffer.alloc(0));
  return {
    heard,
    handler,
    subscribe: (topic: string) => handler.maySubscribe(topic, 1) && handler.subscribed([{ topic, qos: 1 }]),
    publish: (topic: string, text: string) =>
      handler.publish({ topic, payload: Buffer.from(text), qos: 0, length: 0 } as any),
  };
}

test('a subscription opens its dialect, after which the topics of the others are refused', async () => {
  const { heard, subscribe, publish } = await logIn();
  await publish('n/msg', 'early');
  subscribe('n/cmd');
  await publish('n/status', 'later');
  subscribe('n/json/cmd');
  assert.is(publish('tele/LWT', 'Online'), false);
  assert.equal(heard, [
    'opened protobuf',
    'n/msg early',
    'n/status later',
    'may not subscribe to "n/json/cmd"; its topics are n/cmd, /msg and /status',
    'may not publish to "tele/LWT"; its topics are n/cmd, /msg and /status',
    'closed WrongTopic',
  ]);
});

test('a dialect with a birth message opens with that, and not with a subscription or its end', async () => {
  const { heard, handler, subscribe, publish } = await logIn();
  subscribe('cmnd/#');
  await publish('tele/LWT', 'Offline');
  assert.equal(heard, []);
  await publish('tele/LWT', 'Online');
  handler.unsubscribed(['cmnd/#']);
  await publish('tele/LWT', 'Online');
  assert.equal(heard, ['opened plug', 'tele/LWT Offline', 'tele/LWT Online', 'tele/LWT Online']);
});

test('JSON is relayed only until its client subscribes, and its session ends with the subscription', async () => {
  const { heard, handler, subscribe, publish } = await logIn();
  await publish('n/json/msg', '1');
  subscribe('n/json/cmd');
  await publish('n/json/msg', '2');
  handler.unsubscribed(['n/json/cmd']);
  assert.equal(heard, ['relayed json 1', 'opened json', 'n/json/msg 2', 'closed Unsubscribed']);
});

test('a client that only enrols gets its reply, and opens no dialect', async () => {
  const reply = { topicNamespace: 'enrol', payload: Buffer.from('reply') };
  const honest = await logIn(reply);
  honest.subscribe('enrol/cmd');
  assert.equal(honest.heard, ['sent enrol/cmd']);
  const other = await logIn(reply);
  assert.is(other.publish('tele/LWT', 'Online'), false);
  assert.not(other.heard.includes('opened plug'));
});

test('through an external broker, each of our topics names one device and one encoding', () => {
  const owners = (topic: string) =>
    [SCHEMES.protobuf, SCHEMES.json].map(({ brokered }) => brokered!.namespaceOf(topic));
  assert.equal(['a/b/msg', 'a/b/json/status', 'a/b/cmd'].map(owners), [
    ['a/b', undefined],
    [undefined, 'a/b'],
    [undefined, undefined],
  ]);
});

test.run();
