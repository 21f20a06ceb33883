// Our agent's peripherals and the gateway's session for them, joined in memory.
import { randomUUID } from 'node:crypto';
import type { PeripheralRules } from '../../../devices/agent/peripherals/access.ts';
import { Peripherals } from '../../../devices/agent/peripherals/manager/peripherals.ts';
import { Endpoint, ENDPOINT_CAPABILITIES } from '../../../devices/client/endpoint.ts';
import { withReport, type Reported } from '../../../src/controllers/peripherals/reported.ts';
import type { EnvelopeListener } from '../../../src/dialects/motelet/channel/envelope-connection.ts';
import { PROTOBUF } from '../../../src/dialects/motelet/protobuf.ts';
import { MoteletSession } from '../../../src/dialects/motelet/session.ts';
import { Outbox } from '../../../src/protocol/outbox.ts';
import type { Discovered, PeripheralNews, PeripheralSpec } from '../../../src/session/peripherals.ts';
import { recordingFaults } from '../local-broker.ts';
import { scratchDirectory } from '../scratch.ts';
import type { Context } from '../suite.ts';
import { until } from '../until.ts';
import { SITE_LOGIN } from './site-broker.ts';

const LOG = { info() {}, warn() {} };
const CUT = { reason: 'Cut', message: 'the test has cut it' };

type Part = { name: string; params?: Record<string, string>; desired?: string; deadBand?: number };
type Fields = Partial<Omit<PeripheralSpec, 'properties' | 'operations'>> & {
  properties?: Part[];
  operations?: Part[];
};

export async function siteAgent({ defer }: Context, rules: Partial<PeripheralRules> = {}) {
  const stateDirectory = scratchDirectory();
  const device = `test/${randomUUID()}`;
  const reports = new Map<string, Reported>();
  const specs = new Map<string, PeripheralSpec>();
  const seen = { discovered: [] as Discovered[], reports: 0, bytesUp: 0 };
  let peripherals: Peripherals;
  let endpoint: Endpoint;
  let session: MoteletSession;
  let cut = () => {};

  function take(news: PeripheralNews) {
    for (const each of news.reports)
      reports.set(
        each.name,
        withReport(reports.get(each.name), each, specs.get(each.name)?.properties ?? []),
      );
    seen.reports += news.reports.length;
    if (news.discovered.length > 0 || news.hasFoundNone) seen.discovered = news.discovered;
  }

  async function start() {
    peripherals = new Peripherals({
      rules: { drivers: undefined, paths: [], hosts: ['127.0.0.1'], programs: {}, discover: [], ...rules },
      allow: ['peripherals'],
      stateDirectory,
      log: LOG,
      report: (message) => endpoint.report(message),
    });
    endpoint = new Endpoint({ calls: peripherals.calls, notices: peripherals.notices, streams: {} }, LOG);
    await peripherals.load();
  }

  async function connect() {
    let listener: EnvelopeListener;
    let isOpen = true;
    const carry = (deliver: (bytes: Buffer) => void) => (bytes: Uint8Array, arrived?: () => void) => {
      const copy = Buffer.from(bytes);
      setImmediate(() => isOpen && (deliver(copy), arrived?.()));
    };
    cut = () => {
      if (!isOpen) return;
      isOpen = false;
      endpoint.disconnected();
      listener.closed(CUT);
    };
    session = new MoteletSession(
      {
        identity: { device, topicNamespace: device },
        transport: 'direct',
        remoteAddress: '',
        confirmsArrival: true,
        isOpen,
        encoding: PROTOBUF,
        traffic: { received: 0, sent: 0 },
        listen: (each) => (listener = each),
        publish: carry((bytes) => endpoint.receive(bytes)),
        pause: () => () => {},
        wasted() {},
        close: cut,
      },
      recordingFaults().faults,
    );
    session.channel.adaptTo(ENDPOINT_CAPABILITIES, undefined);
    endpoint.connected(
      new Outbox(carry((bytes) => ((seen.bytesUp += bytes.length), listener.message(bytes)))),
    );
    session.peripherals.news$.subscribe(take);
    await session.peripherals.list(take);
  }

  function stop() {
    cut();
    peripherals.close();
  }

  function ensure(name: string, connector: PeripheralSpec['connector'], fields: Fields = {}) {
    const filled = (parts: Part[] = []) => parts.map((each) => ({ params: {}, ...each }));
    const spec: PeripheralSpec = {
      name,
      type: 'Normal',
      connector,
      metrics: [],
      sampleMs: 1000,
      reportMs: 100,
      timeoutMs: 20_000,
      ...fields,
      properties: filled(fields.properties),
      operations: filled(fields.operations),
    };
    specs.set(name, spec);
    return session.peripherals.ensure(spec, (report) => take({ reports: [report], discovered: [] }));
  }

  const inState = (name: string, state: string, message = /^/) =>
    until(`${name} to be ${state}, with ${message}`, () => {
      const report = reports.get(name);
      if (report?.state === state && message.test(report.message)) return report;
      throw new Error(`it is ${report?.state}: ${report?.message}`);
    });
  const found = (id: string, check: (found: Discovered) => unknown = () => true) =>
    until(`${id} to be discovered`, () => seen.discovered.find((each) => each.id === id && check(each)));

  await start();
  await connect();
  defer(stop);
  return {
    stateDirectory,
    seen,
    start,
    stop,
    connect,
    ensure,
    inState,
    found,
    cut: () => cut(),
    readings: () => peripherals.readings(),
    delete: (name: string) => session.peripherals.delete(name),
    valuesOf: (name: string) => Object.fromEntries(reports.get(name)?.values ?? []),
    reports: (name: string, property: string, value: string | undefined) =>
      until(`${name} to report ${property}=${value}`, () =>
        value === undefined
          ? reports.get(name)?.unknown?.has(property)
          : reports.get(name)?.values.get(property) === value,
      ),
    addBroker: (name: string, target: string, params: Record<string, string> = {}) =>
      ensure(name, { method: 'mqtt', target, params: { ...SITE_LOGIN, ...params } }),
    /** Makes its Peripheral as the controller would. */
    async adopt(id: string, desired: Record<string, string> = {}, fields: Fields = {}) {
      const { method, target, params = {}, properties = [], operations = [] } = await found(id);
      await ensure(
        `box.${id}`,
        { method, target, params },
        {
          properties: properties.map(({ name }) => ({ name, desired: desired[name] })),
          operations: operations.map((name) => ({ name })),
          ...fields,
        },
      );
    },
    async operate(peripheral: string, operation: string, data = '') {
      const { signal } = new AbortController();
      const request = {
        peripheral,
        operation,
        data: Buffer.from(data),
        signal,
        redact: (text: string) => text,
      };
      return (await session.peripherals.operate(request)).join('\n');
    },
  };
}
