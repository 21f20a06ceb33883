// A whole dialect, to show that one needs nothing outside its own file. It is also the example to start from.
//
// A toy publishes words to toy/<name>/hello when it has connected, and to toy/<name>/reading/<sensor> from then on.
// The gateway asks for a reading on toy/<name>/read/<sensor>.
import { once } from 'node:events';
import mqtt from 'mqtt';
import { firstValueFrom, Subject } from 'rxjs';
import * as assert from 'uvu/assert';
import type { Connection, Identity } from '../../src/broker/connection.ts';
import { gatewayCommand } from '../../src/cli/gateway.ts';
import { getFromLoopback } from '../../src/dev/http-get.ts';
import type { Dialect } from '../../src/dialects/dialect.ts';
import type { Cause } from '../../src/formats/cause.ts';
import { BUILT_IN_DIALECTS } from '../../src/gateway/dialects.ts';
import { runGateway } from '../../src/gateway/gateway.ts';
import { settingsFrom } from '../../src/gateway/settings.ts';
import { printable } from '../../src/protocol/text.ts';
import type { DeviceSession } from '../../src/session/device-session.ts';
import { NotRunError } from '../../src/session/errors.ts';
import type { ExtInfoEntry } from '../../src/session/ext-info.ts';
import type { NodeInfoUpdate } from '../../src/session/node-info.ts';
import type { PeripheralNews, PeripheralsFacet } from '../../src/session/peripherals.ts';
import { startFleet, type Fleet, type Login } from '../support/fleet.ts';
import { isReady } from '../support/objects.ts';
import { peripheralsOf } from '../support/peripherals.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const HEALTHY = {
  ready: 'healthy',
  memory: 'healthy',
  disk: 'healthy',
  pid: 'healthy',
  network: 'healthy',
} as const;
const NO_SYSTEM = {
  os: '',
  osImage: '',
  arch: '',
  kernelVersion: '',
  bootId: '',
  machineId: '',
  systemUuid: '',
};

const rootOf = ({ device }: Identity) => `toy/${device.split('/')[1]}`;

class ToySession implements DeviceSession {
  readonly nodeInfo$ = new Subject<NodeInfoUpdate>();
  readonly extInfo$ = new Subject<ExtInfoEntry[]>();
  readonly work$ = new Subject<void>();
  readonly clockSkewMs = 0;
  readonly openStreams = 0;
  cause: Cause | undefined;
  readonly #connection: Connection;
  readonly #news = new Subject<PeripheralNews>();
  /** The name of each sensor's Peripheral, once there is one. */
  readonly #sensors = new Map<string, string | undefined>();
  #hello: string[] = [];

  readonly peripherals: PeripheralsFacet = {
    news$: this.#news,
    discovers: true,
    revisionOf: () => 1,
    list: async (onList) => {
      const sensors = [...this.#sensors.keys()];
      onList({
        reports: [],
        discovered: sensors.map((id) => ({ id, class: id, method: 'own', target: id })),
      });
    },
    ensure: async ({ name, connector: { target } }, onReport) => {
      this.#sensors.set(target, name);
      onReport({ name, state: 'Created', message: '', values: [], revision: 1 });
      this.#ask(target);
    },
    delete: async () => {},
    operate: () => Promise.reject(new NotRunError('a toy has no operations')),
    sample: () => this.#sensors.forEach((_, sensor) => this.#ask(sensor)),
  };

  constructor(connection: Connection) {
    this.#connection = connection;
    connection.listen({
      message: (payload, topic) => this.#receive(topic, printable(String(payload), 200).split(' ')),
      closed: (cause) => {
        this.cause = cause;
        for (const stream of [this.#news, this.work$, this.extInfo$, this.nodeInfo$]) stream.complete();
      },
    });
  }

  get identity() {
    return this.#connection.identity;
  }

  get transport() {
    return this.#connection.transport;
  }

  get remoteAddress() {
    return this.#connection.remoteAddress;
  }

  get traffic() {
    return this.#connection.traffic;
  }

  get isOpen() {
    return this.#connection.isOpen;
  }

  can() {
    return false;
  }

  /** Its hello, which has opened the connection, is all the handshake that it has. */
  async start() {
    await firstValueFrom(this.nodeInfo$);
  }

  async refresh() {
    this.#describe(false);
  }

  close(cause: Cause) {
    this.#connection.close(cause);
  }

  drop(cause: Cause) {
    this.close(cause);
  }

  async retire(cause: Cause) {
    this.close(cause);
    return false;
  }

  #ask(sensor: string) {
    this.#connection.publish(`${rootOf(this.identity)}/read/${sensor}`, Buffer.from('please'));
  }

  #describe(isFull: boolean) {
    const [osImage = ''] = this.#hello;
    this.nodeInfo$.next({ info: { system: { ...NO_SYSTEM, osImage }, health: HEALTHY }, isFull });
  }

  #receive(topic: string, words: string[]) {
    const [, , kind, sensor = ''] = topic.split('/');
    const name = this.#sensors.get(sensor);
    if (kind === 'hello') {
      this.#hello = words;
      const [, colour = '', ...sensors] = words;
      for (const each of sensors) this.#sensors.set(each, undefined);
      this.extInfo$.next([
        { target: 'label', key: 'colour', value: colour, valueType: 'string', operator: 'set' },
      ]);
      this.#describe(true);
    } else if (name) {
      const [value = '', unit = ''] = words;
      const values = [{ name: unit, value }];
      this.#news.next({
        reports: [{ name, state: 'Connected', message: '', values, revision: 1 }],
        discovered: [],
      });
    }
  }
}

const toyDialect = (): Dialect => ({
  topics: {
    maySubscribe: (identity, filter) => filter === `${rootOf(identity)}/read/+`,
    mayPublish: (identity, topic) => topic.startsWith(`${rootOf(identity)}/`),
    describe: (identity) => `under ${rootOf(identity)}`,
    isBirth: (identity, { topic }) => topic === `${rootOf(identity)}/hello`,
  },
  open: (connection) => new ToySession(connection),
});

/** The gateway with the fleet's flags, in this process and with one dialect more. */
async function restartWithToys({ defer }: Context, fleet: Fleet) {
  await fleet.gateway.stop();
  const flags = [...fleet.gatewayFlags, '--log-level=error'];
  const command = gatewayCommand().action(() => {});
  const settings = settingsFrom(command.parse(flags, { from: 'user' }).opts());
  const stopping = new AbortController();
  const running = runGateway(settings, stopping.signal, [...BUILT_IN_DIALECTS, toyDialect]);
  defer(() => (stopping.abort(), running));
  const isUp = () =>
    getFromLoopback(fleet.ports.http, '/readyz').then(
      (body) => body === 'ok\n',
      () => false,
    );
  await Promise.race([running, until('the gateway', isUp)]);
}

async function connectToy({ defer }: Context, { url, username, password, name }: Login) {
  const toy = await mqtt.connectAsync(url, { username, password, reconnectPeriod: 0 });
  defer(() => toy.endAsync(true));
  toy.on('message', (topic) => toy.publish(topic.replace('/read/', '/reading/'), '21.5 celsius'));
  await toy.subscribeAsync(`toy/${name}/read/+`);
  await toy.publishAsync(`toy/${name}/hello`, 'Wind-up-3000 red thermometer');
  return toy;
}

const test = suite('a dialect of its own');

test('a toy becomes a Node with a Peripheral, and may use no topics but its own', async (context) => {
  const fleet = await startFleet(context);
  const login = await fleet.addDevice('robot', { connectivity: { offlineAfter: '200ms' } });
  await restartWithToys(context, fleet);
  const toy = await connectToy(context, login);

  const { metadata, status } = await fleet.when('nodes', 'robot', isReady);
  assert.equal([metadata.labels.colour, status.nodeInfo.osImage], ['red', 'Wind-up-3000']);
  const peripherals = peripheralsOf(fleet);
  await peripherals.reports('robot.thermometer', 'celsius', '21.5');
  const spec = { reportInterval: '100ms' };
  await fleet.patch('peripherals', 'robot.thermometer', { spec });
  await toy.publishAsync('toy/robot/reading/thermometer', '23 celsius');
  await peripherals.reports('robot.thermometer', 'celsius', '23');

  toy.publish(`${login.topicNamespace}/msg`, '');
  await once(toy as any, 'close');
  await fleet.when('nodes', 'robot', (node) => !isReady(node));
  await fleet.when('edgedevices', 'robot', ({ status: { connection } }) =>
    connection.lastRefusal?.message.endsWith('its topics are under toy/robot'),
  );
});

test.run();
