import * as assert from 'uvu/assert';
import { DEVICE, publish, startSpaces, subscribe, willOn } from '../support/local-spaces.ts';
import { mqttString, packet } from '../support/mqtt-bytes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('MQTT inside a topic space');
const CAUSE = { reason: 'Test', message: 'the test closed it' };

test("a login's clients hear one another and themselves, once however many filters match", async (context) => {
  const { connect, spaces, events } = await startSpaces(context);
  const radio = await connect();
  const script = await connect();
  await radio.subscribeAsync('a/b');
  await script.subscribeAsync(['a/b', 'a/+', 'a/#', '#']);
  await radio.send('a/b', '1');
  await radio.send('c', '2');
  assert.equal(events.slice(0, 4), ['joined', 'subscribed a/b', 'joined', 'subscribed a/b']);
  assert.equal(events.slice(-2), ['a/b 1', 'c 2']);
  assert.equal([await radio.drained(), await script.drained()], [['a/b 1'], ['a/b 1', 'c 2']]);
  await script.unsubscribeAsync(['#', 'a/b']);
  await radio.send('c', '3');
  await radio.send('a/b', '4');
  assert.equal((await script.drained()).slice(2), ['a/b 4']);
  assert.is(spaces.length, 1);
});

test('nothing passes between logins: no message, retained message, will, or command of ours', async (context) => {
  const { connect, spaces, hears } = await startSpaces(context);
  const listener = await connect({ username: 'site/listener', clientId: 'same', ...willOn('lwt') });
  const filters = ['#', '+/#', '$SYS/#', 'motelet/site/native/cmd', 'motelet/site/native/msg'];
  await listener.subscribeAsync(filters);
  const plug = await connect({ clientId: 'same', ...willOn('lwt', 'gone', true) });
  await plug.subscribeAsync('#');
  await plug.send('state', 'on', true);
  spaces[1]!.publish('cmnd/power', Buffer.from('off'), true);
  const native = await connect({ username: 'site/native' });
  await native.subscribeAsync('motelet/site/native/cmd');
  await listener.send('motelet/site/native/cmd', 'forged');
  await native.send('motelet/site/native/msg', 'real');
  await until("the native device's command", () => native.heard.length > 0);
  assert.equal(await plug.drained(), ['state on', 'cmnd/power off']);
  plug.stream.destroy();
  await hears('will lwt gone');
  await listener.unsubscribeAsync(filters);
  await listener.subscribeAsync(filters);
  assert.equal(await listener.drained(), ['motelet/site/native/cmd forged']);
  assert.equal(native.heard, ['motelet/site/native/cmd real']);
});

test('any topic works, and a wildcard at the start matches none with a $', async (context) => {
  const { connect } = await startSpaces(context);
  const deep = 'x/'.repeat(500);
  const all = await connect();
  const some = await connect();
  await all.subscribeAsync('#');
  await some.subscribeAsync(['$SYS/#', `${'+/'.repeat(500)}#`, '__proto__', '/+']);
  for (const topic of ['$SYS/a/new/clients', deep, '__proto__', '/', 'homie/$state', 'küche 1'])
    await all.send(topic, '1');
  assert.equal(await all.drained(), [`${deep} 1`, '__proto__ 1', '/ 1', 'homie/$state 1', 'küche 1 1']);
  assert.equal(await some.drained(), ['$SYS/a/new/clients 1', `${deep} 1`, '__proto__ 1', '/ 1']);
});

test('a filter that is none fails alone', async (context) => {
  const { connectRaw, reasons } = await startSpaces(context);
  const client = await connectRaw();
  client.write(subscribe('a#', 'fine', 'a\0'));
  await client.has(1, 'suback');
  assert.equal([client.all('suback')[0].granted, reasons()], [[128, 0, 128], ['WrongTopic']]);
});

test('packets in one write take effect in their order', async (context) => {
  const client = await (await startSpaces(context)).connectRaw();
  const unsubscribe = { cmd: 'unsubscribe', messageId: 2, unsubscriptions: ['#'] };
  client.write(
    subscribe('#'),
    publish('a', '1'),
    unsubscribe,
    publish('a', '2'),
    subscribe('#'),
    publish('a', '3'),
  );
  await client.has(2, 'publish');
  assert.equal(
    client.all('publish').map(({ payload }) => String(payload)),
    ['1', '3'],
  );
  assert.is(client.received[1].cmd, 'suback');
});

test('a retained message has the flag only for a later subscriber, and an empty one deletes it', async (context) => {
  const { connect, spaces } = await startSpaces(context);
  const first = await connect();
  const binary = Buffer.from(Array.from({ length: 256 }, (_, at) => at));
  await first.subscribeAsync('a');
  for (const [topic, payload] of [
    ['a', '1'],
    ['a', '2'],
    ['b', '3'],
    ['b', ''],
    ['c', binary],
  ] as const)
    await first.send(topic, payload, true);
  await first.send('a', 'not retained');
  const later = await connect();
  await later.subscribeAsync(['+', 'b', 'a']);
  assert.equal(await first.drained(), ['a 1', 'a 2', 'a not retained']);
  assert.equal(await later.drained(), ['retained a 2', 'retained c 256 bytes', 'retained a 2']);
  assert.equal([later.packets[1]!.payload, spaces[0]!.retained('c')?.payload], [binary, binary]);
  assert.is(spaces[0]!.retained('b'), undefined);
});

test('retained messages outlast a space, until they are dropped for that device alone', async (context) => {
  const { connect, spaces, broker } = await startSpaces(context);
  await (await connect()).send('a', '1', true);
  await (await connect({ username: 'site/other' })).send('a', '2', true);
  spaces[0]!.close(CAUSE);
  const later = await connect();
  await later.subscribeAsync('a');
  assert.equal([await later.drained(), spaces.length], [['retained a 1'], 3]);
  broker.dropRetained(DEVICE);
  assert.equal([spaces[2]!.retained('a'), String(spaces[1]!.retained('a')?.payload)], [undefined, '2']);
});

test('a will is published when a client is lost, retained if it says so, and not after a DISCONNECT', async (context) => {
  const { connect, events, hears } = await startSpaces(context);
  const polite = await connect(willOn('polite'));
  await polite.subscribeAsync('echo');
  polite.publish('echo', 'last');
  await polite.endAsync();
  await hears('emptied Goodbye');
  const watcher = await connect();
  await watcher.subscribeAsync('#');
  (await connect(willOn('plain'))).stream.destroy();
  await hears('will plain gone');
  (await connect(willOn('kept', 'gone', true))).stream.destroy();
  await hears('will kept gone');
  await watcher.subscribeAsync('+');
  assert.equal(await watcher.drained(), ['plain gone', 'kept gone', 'retained kept gone']);
  assert.equal(events.slice(0, 4), ['joined polite', 'subscribed echo', 'echo last', 'emptied Goodbye']);
});

test('a client that stops pinging is lost, and its will comes before the space is empty', async (context) => {
  const { connectRaw, events, hears } = await startSpaces(context);
  await connectRaw({ keepalive: 1, ...willOn('lwt') });
  await hears('emptied KeepaliveTimeout');
  assert.equal(events, ['joined lwt', 'will lwt gone', 'emptied KeepaliveTimeout']);
});

test('a message goes out at the lower of its own QoS and the highest that matches', async (context) => {
  const client = await (await startSpaces(context)).connect();
  await client.subscribeAsync({ 'q/0': { qos: 0 }, 'q/1': { qos: 1 }, 'q/2': { qos: 0 }, '+/2': { qos: 2 } });
  for (const topic of ['q/0', 'q/1', 'q/2'])
    for (const qos of [0, 1, 2] as const) await client.publishAsync(topic, String(qos), { qos });
  await until('all of them', () => client.packets.length === 9);
  assert.equal(
    client.packets.map(({ qos }) => qos),
    [0, 0, 0, 0, 1, 1, 0, 1, 2],
  );
});

test('a message that is sent again counts once, and at QoS 2 also on the next connection', async (context) => {
  const { connectRaw, events } = await startSpaces(context);
  const once = publish('a', 'once', { qos: 1, messageId: 1 });
  const exactly = publish('a', 'exactly', { qos: 2, messageId: 2 });
  const first = await connectRaw({ clientId: 'id' });
  first.write(once, { ...once, dup: true }, exactly, { ...exactly, dup: true });
  await first.has(2, 'pubrec');
  first.write(exactly);
  await first.has(3, 'pubrec');
  const second = await connectRaw({ clientId: 'id', clean: false });
  second.write({ ...exactly, dup: true });
  await second.has(1, 'pubrec');
  second.write({ cmd: 'pubrel', messageId: 2 });
  await second.has(1, 'pubcomp');
  second.write({ ...exactly, topic: 'b', dup: true }, publish('a', 'once', { qos: 1, messageId: 1 }));
  await second.has(1, 'puback');
  assert.equal(events, ['joined', 'a once', 'a exactly', 'joined', 'superseded', 'b exactly', 'a once']);
});

test('a persistent session is granted as a new one, also to clients without an id', async (context) => {
  const { connectRaw, events } = await startSpaces(context);
  const persistent = (clientId: string) =>
    packet(
      0x10,
      mqttString('MQTT'),
      Buffer.of(4, 0xc0, 0, 0),
      ...[clientId, DEVICE, 'secret'].map(mqttString),
    );
  const clients = [];
  for (const clientId of ['', '', 'id', 'id']) {
    const client = await connectRaw(persistent(clientId));
    assert.equal([client.received[0].returnCode, client.received[0].sessionPresent], [0, false]);
    client.write(subscribe(`topic/${clients.push(client)}`));
    await client.has(1, 'suback');
  }
  clients[0]!.write(...[1, 2, 3, 4].map((number) => publish(`topic/${number}`, '')));
  for (const at of [0, 1, 3]) await clients[at]!.has(1, 'publish');
  assert.equal(
    clients[3]!.all('publish').map(({ topic }) => topic),
    ['topic/4'],
  );
  assert.not(events.some((each) => each.startsWith('emptied')));
});

test('MQTT 3.1 gets in with a long client id', async (context) => {
  const { connect, events } = await startSpaces(context);
  await (
    await connect({ protocolId: 'MQIsdp', protocolVersion: 3, clientId: 'x'.repeat(40) })
  ).send('a', '1');
  assert.equal(events, ['joined', 'a 1']);
});

for (const [same, older, newer] of [
  ['client id', { clientId: 'id', ...willOn('state', 'offline', true) }, { clientId: 'id' }],
  ['will topic', willOn('state', 'offline', true), willOn('state', 'offline', true)],
] as const) {
  test(`a client with the same ${same} replaces the older, whose will comes before its birth`, async (context) => {
    const { connect, spaces, events } = await startSpaces(context);
    const replaced = await connect(older);
    await (await connect(newer)).send('state', 'online', true);
    await replaced.closed;
    assert.equal(
      events.map((each) => each.replace('joined state', 'joined')),
      ['joined', 'will state offline', 'joined', 'state online'],
    );
    assert.equal([spaces.length, String(spaces[0]!.retained('state')?.payload)], [1, 'online']);
  });
}

test('a connection that speaks late does not replace its own successor', async (context) => {
  const { connect, events } = await startSpaces(context);
  const stale = [await connect({ clientId: 'id' }), await connect({ password: 'former' })];
  const current = await connect({ clientId: 'id' });
  await current.send('a', 'new');
  for (const client of stale) client.publish('a', 'old');
  await Promise.all(stale.map(({ closed }) => closed));
  await current.send('a', 'newer');
  assert.equal(events, ['joined', 'a new', 'a newer']);
});

test('a client with another credential replaces the whole space, unless it is no longer admitted', async (context) => {
  const { connect, spaces, events } = await startSpaces(context, {
    admit(connection) {
      if (connection.identity.credential === 'revoked') connection.close(CAUSE);
      return connection.isOpen;
    },
  });
  const old = [await connect(willOn('a')), await connect(willOn('b'))];
  const revoked = await connect({ password: 'revoked' });
  revoked.publish('x', '1');
  await revoked.closed;
  assert.ok(spaces[0]!.isOpen);
  await connect({ password: 'rotated', ...willOn('c') });
  await Promise.all(old.map(({ closed }) => closed));
  assert.equal(events, ['joined a', 'joined b', 'closed Replaced', 'joined c']);
  assert.is(spaces[1]!.identity.credential, 'rotated');
});

test('the gateway reaches those who subscribe now, once each, and what it sent before a close arrives', async (context) => {
  const { connect, spaces, events } = await startSpaces(context);
  const plug = await connect(willOn('lwt'));
  const space = spaces[0]!;
  assert.not(space.hasSubscriber('cmnd/power'));
  space.publish('cmnd/power', Buffer.from('missed'), false);
  space.publish('STATE', Buffer.from('online'), true);
  await plug.subscribeAsync(['cmnd/#', 'cmnd/power', 'STATE'], { qos: 2 });
  assert.ok(space.hasSubscriber('cmnd/power'));
  await until('the retained one', () => plug.heard.length > 0);
  space.publish('cmnd/power', Buffer.from('on'), false);
  space.close(CAUSE);
  space.close(CAUSE);
  await plug.closed;
  assert.equal(plug.heard, ['retained STATE online', 'cmnd/power on']);
  assert.equal(
    [events.slice(4), space.isOpen, space.hasSubscriber('cmnd/power')],
    [['closed Test'], false, false],
  );
});

test('a pause stops all clients, one that joins meanwhile too, and traffic counts those that have left', async (context) => {
  const { connect, spaces, events, hears } = await startSpaces(context);
  const first = await connect(willOn('first'));
  const space = spaces[0]!;
  const resume = space.pause();
  const second = await connect(willOn('second'));
  const sent = [first.send('a', Buffer.alloc(1000)), second.send('b', Buffer.alloc(1000))];
  await until('both to have arrived', () => space.traffic.received > 2000);
  assert.equal(events, ['joined first', 'joined second']);
  resume();
  await Promise.all(sent);
  await Promise.all([first.endAsync(), second.endAsync()]);
  await hears('emptied Goodbye');
  assert.equal(events.slice(2, 4).sort(), ['a 1000 bytes', 'b 1000 bytes']);
  assert.ok(space.traffic.received > 2000 && space.traffic.sent > 0);
});

test('a space that is closed as it opens takes no message, and the broker closes the others with no will', async (context) => {
  const refusing = await startSpaces(context, { opened: (space) => space.close(CAUSE) });
  const client = await refusing.connectRaw();
  client.write(publish('a', '1', { qos: 1, messageId: 1 }));
  await client.closed;
  assert.equal(client.all('puback'), []);
  const { connect, broker, events } = await startSpaces(context);
  await connect(willOn('lwt'));
  await broker.close();
  assert.equal(events, ['joined lwt', 'closed GatewayStopped']);
});

test('a client with no will is superseded by its own id at once, and by another when it is lost', async (context) => {
  const { connect, events } = await startSpaces(context);
  const count = () => events.filter((each) => each === 'superseded').length;
  const joined = async (clientId: string) => {
    const client = await connect({ clientId });
    await client.send('a', '1');
    return client;
  };
  await joined('same');
  const second = await joined('same');
  assert.is(count(), 1);
  await joined('random');
  assert.is(count(), 1);
  second.stream.destroy();
  await until('its loss', () => count() === 2);
});

test.run();
