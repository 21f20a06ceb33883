import { createHash, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { gzipSync } from 'node:zlib';
import * as assert from 'uvu/assert';
import { PacketSizes } from '../../src/broker/aedes/packet-sizes.ts';
import { BadProxyHeader, parseProxyHeader } from '../../src/broker/proxy-header.ts';
import { newCa } from '../../src/identity/ca-secret.ts';
import { CertificateAuthority } from '../../src/identity/ca.ts';
import { Enrolment } from '../../src/identity/enrolment.ts';
import { hashOfSecret, Joins } from '../../src/identity/joins.ts';
import { decodeMetrics } from '../../src/dialects/motelet/metrics/metrics-facet.ts';
import { decodeImages } from '../../src/dialects/motelet/engine-report.ts';
import { decodePodReports } from '../../src/dialects/motelet/pods/pod-reports.ts';
import { createCa } from '../../src/pki/certificates.ts';
import {
  CmdKind,
  encodeBody,
  encodeEnvelope,
  MsgKind,
  ProtocolError,
  wire,
} from '../../src/protocol/envelope.ts';
import { formatToken, parseToken } from '../../src/protocol/join-token.ts';
import { isDeviceName } from '../../src/resources/names.ts';
import { announcesTooMuch, PASSWORD, startLocalBroker, subscribePacket } from '../support/local-broker.ts';
import { connectPacket, mqttString, packet } from '../support/mqtt-bytes.ts';
import { mutations } from '../support/mutations.ts';
import { recordingLog } from '../support/recording-log.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { BROKER_LIMITS } from '../../src/broker/limits.ts';
import { FLOODING } from '../../src/session/flooding.ts';
import { DeviceError } from '../../src/session/errors.ts';
import { linkedDevice } from '../support/linked-device.ts';

const test = suite('malformed input');
/** A mutation may still be valid, so only what was refused counts as malformed. */
const total = { fed: 0, refused: 0 };

function tally(isRefused: boolean) {
  total.fed++;
  if (isRefused) total.refused++;
}

/** Undefined if it is refused with the documented error. Any other fails the test, and shows the input. */
function parsed<T>(input: Buffer, documented: new () => Error, parse: () => T): T | undefined {
  try {
    const result = parse();
    tally(false);
    return result;
  } catch (cause) {
    if (!(cause instanceof documented))
      throw new Error(`${String(cause)}: ${input.toString('hex')}`, { cause });
    tally(true);
    return undefined;
  }
}

const ID = Buffer.of(0, 9);
const CONNECT = connectPacket({ username: 'a/b', password: PASSWORD });
const PACKETS = [
  packet(0x30, mqttString('a/b/msg'), Buffer.alloc(20)),
  packet(0x32, mqttString('a/b/msg'), ID, Buffer.alloc(3)),
  packet(0x35, mqttString('a/b/status'), ID, Buffer.alloc(3)),
  subscribePacket('a/b'),
  packet(0xa2, ID, mqttString('a/b/cmd')),
  ...[0x40, 0x50, 0x62, 0x70].map((firstByte) => packet(firstByte, ID)),
  packet(0xc0),
  CONNECT,
];

test('in a damaged MQTT stream, cut anywhere, just the oversized packets are noticed', () => {
  const { below, pick, mutate } = mutations(1);
  for (let run = 0; run < 30_000; run++) {
    const bytes = Buffer.concat([run % 2 ? CONNECT : mutate(CONNECT), mutate(pick(PACKETS)), pick(PACKETS)]);
    const sizes = new PacketSizes(BROKER_LIMITS);
    const cut = below(bytes.length);
    const isRefused = Boolean(sizes.inspect(bytes.subarray(0, cut)) ?? sizes.inspect(bytes.subarray(cut)));
    assert.is(isRefused, announcesTooMuch(bytes), bytes.toString('hex'));
    tally(isRefused);
  }
});

test('damaged MQTT packets, before and after a login, cost only their own connection', async (context) => {
  const { pick, mutate } = mutations(2);
  const broker = await startLocalBroker(context);
  const bystander = await (await broker.dial()).logIn('a/bystander');
  for (let run = 0; run < 2000; run++) {
    const client = await broker.dial();
    const faults = broker.reported.length;
    if (run % 2) await client.logIn('a/b');
    client.socket.end(Buffer.concat([mutate(run % 2 ? pick(PACKETS) : CONNECT), pick(PACKETS)]));
    await client.closed;
    tally(broker.reported.length > faults);
  }
  const { connections, reported } = broker;
  await until(
    'every other connection to be closed, once',
    () => connections.closed.length === connections.opened - 1,
  );
  assert.equal(
    [...new Set(reported.map(({ kind }) => kind))].filter((kind) => kind !== 'UnsupportedProtocol').sort(),
    ['MalformedPacket', 'PacketTooLarge', 'WrongPassword', 'WrongTopic'],
  );
  assert.ok(await bystander.isServed('a/bystander'));
  assert.ok(await (await (await broker.dial()).logIn('a/new')).isServed('a/new'));
});

test('a damaged PROXY header is refused, awaited further, or gives a real address', () => {
  const { pick, mutate } = mutations(3);
  const binary = (hex: string) => Buffer.from(`0d0a0d0a000d0a515549540a${hex}`, 'hex');
  const headers = [
    Buffer.from('PROXY TCP4 192.0.2.1 192.0.2.2 50000 1883\r\n'),
    Buffer.from('PROXY TCP6 2001:db8::1 2001:db8::2 50000 1883\r\n'),
    Buffer.from('PROXY UNKNOWN\r\n'),
    binary('2111000cc0000201c0000202c350075b'),
    binary(`21210024${'20010db8'.repeat(8)}c350075b`),
    binary('20000000'),
  ];
  for (const header of headers) assert.is(parseProxyHeader(header)?.length, header.length);
  for (let run = 0; run < 30_000; run++) {
    const bytes = Buffer.concat([mutate(pick(headers)), CONNECT]);
    const header = parsed(bytes, BadProxyHeader, () => parseProxyHeader(bytes));
    if (!header) continue;
    assert.ok(header.length >= 15 && header.length <= bytes.length, bytes.toString('hex'));
    assert.ok(header.address === undefined || isIP(header.address), bytes.toString('hex'));
  }
});

const STATUS = encodeBody(wire.NodeStatusMsg, {
  systemInfo: { os: 'linux', arch: 'arm64', bootId: 'boot' },
  capacity: { cpuCount: 4, memoryBytes: 2 ** 33 },
  conditions: { ready: 1, disk: 2 },
  extInfo: [{ value: '1', valueType: 1, operator: 1, targetKey: 'a/b' }],
  agent: { name: 'motelet', capabilities: ['pods'], allow: ['host'] },
  engine: { version: '1', imagesHash: ID },
  podsDigest: ID,
  clockMs: 1e12,
});
const ENDED = { exitCode: -1, reason: 'Error', message: 'a\nb', startedAt: 1e12, finishedAt: 2e12 };
const CONTAINER = {
  name: 'main',
  waitingReason: 'BackOff',
  runningSince: 1e12,
  ended: ENDED,
  previous: ENDED,
};
const POD = encodeBody(wire.PodReport, {
  uid: 'u',
  specHash: ID,
  reason: 'Evicted',
  containers: [CONTAINER],
  addresses: ['10.0.0.1'],
});
const POD_REPORTS = encodeBody(wire.PodReportsMsg, { reports: [POD], stale: [ID] });
const UNASKED = [
  [MsgKind.NODE_STATUS, STATUS],
  [
    MsgKind.USAGE,
    encodeBody(wire.UsageMsg, { cpuMs: 5, memoryKib: 2 ** 33, containers: [{ key: 1, cpuMs: 2 }] }),
  ],
  [MsgKind.POD_REPORTS, POD_REPORTS],
  [
    MsgKind.POD_EVENT,
    encodeBody(wire.PodEventMsg, { uid: 'u', container: 'c', reason: 'Pulled', message: 'm' }),
  ],
  [MsgKind.SERVICE_DIAL, encodeBody(wire.ServiceDialMsg, { ticket: 300, key: 'a/b', port: 8080 })],
  [MsgKind.STATE, encodeBody(wire.StateMsg, { kind: 1, deviceId: 'device' })],
] as const;

test('a damaged envelope is at worst a named fault, and the next report is heard', () => {
  const { below, pick, mutate } = mutations(4);
  const device = linkedDevice();
  const report = encodeEnvelope({ kind: MsgKind.NODE_STATUS, complete: true, payload: STATUS });
  const seen = new Set<string>();
  for (let run = 0; run < 40_000; run++) {
    const [kind, payload] = pick([...UNASKED, [MsgKind.DATA, ID], [MsgKind.CREDIT, ID]] as const);
    const header = {
      sid: pick([0, 0, 7, 2 ** 52]),
      seq: pick([0, 0, 1, 5]),
      complete: below(4) > 0,
      credit: below(2),
    };
    const kinds = device.send(mutate(encodeEnvelope({ ...header, kind, payload })));
    for (const each of kinds) seen.add(each);
    tally(kinds.some((each) => each !== 'UnknownStream'));
    if (run % 20) continue;
    const { heard } = device;
    assert.equal([device.send(report), device.heard], [[], heard + 1]);
  }
  device.link.close(FLOODING);
  assert.equal([...seen].sort(), ['BadEnvelope', 'BadMessage', 'UnexpectedMessage', 'UnknownStream']);
});

test('a damaged body that comes unasked is either heard or named as a fault, never lost to another error', () => {
  const { mutate } = mutations(5);
  const device = linkedDevice();
  const inReports = () => encodeBody(wire.PodReportsMsg, { reports: [mutate(POD)] });
  for (const [kind, valid] of UNASKED) {
    for (let run = 0; run <= 6000; run++) {
      const damaged = kind === MsgKind.POD_REPORTS && run % 2 ? inReports() : mutate(valid);
      const payload = run < 6000 ? damaged : valid;
      const { heard } = device;
      const kinds = device.send(encodeEnvelope({ kind, complete: true, payload }));
      const isRefused = payload !== valid && kinds.length > 0;
      // Most kinds of STATE are only remembered.
      const news = kind === MsgKind.STATE ? device.heard - heard : 1;
      const expected = isRefused ? ['BadMessage', 0] : ['', news];
      assert.equal([kinds.join(), device.heard - heard], expected, Buffer.from(payload).toString('hex'));
      tally(isRefused);
    }
  }
});

test('a damaged reply settles its call, with a value, a ProtocolError or a DeviceError', async () => {
  const { mutate } = mutations(6);
  const device = linkedDevice();
  const call = (kind: MsgKind, decode: (body: Uint8Array) => unknown) => () =>
    device.link.channel.call({ kind: CmdKind.POD_LIST }, kind, decode);
  const metric = {
    label: [{ name: 'a', value: 'b' }],
    histogram: { sampleCount: 1, bucket: [{ upperBound: 1 }] },
  };
  const family = encodeBody(wire.MetricFamily, { name: 'm', help: 'h', type: 4, metric: [metric] });
  const families = Buffer.concat([Buffer.of(family.length), family]);
  /** One frame with one raw block. */
  const zstd = (bytes: Buffer) => {
    const header = Buffer.from('28b52ffd2000000000', 'hex');
    header.writeUInt8(bytes.length, 5);
    header.writeUIntLE(bytes.length * 8 + 1, 6, 3);
    return Buffer.concat([header, bytes]);
  };
  const metrics = call(MsgKind.DATA, decodeMetrics);
  const peripherals = encodeBody(wire.PeripheralStatusListMsg, {
    peripherals: [{ name: 'a', state: 2, properties: { x: '1' } }],
    discovered: [{ id: 'b', connector: { target: '/c' } }],
  });
  const replies: [MsgKind, Uint8Array, () => Promise<unknown>, ((bytes: Buffer) => Buffer)?][] = [
    [MsgKind.NODE_STATUS, STATUS, () => device.link.start()],
    [
      MsgKind.IMAGES,
      encodeBody(wire.ImagesMsg, { images: [{ names: ['a:1', 'b'], sizeBytes: 2 ** 33 }] }),
      call(MsgKind.IMAGES, decodeImages),
    ],
    [MsgKind.POD_REPORTS, POD_REPORTS, call(MsgKind.POD_REPORTS, decodePodReports)],
    [MsgKind.PERIPHERAL_STATUS_LIST, peripherals, () => device.link.peripherals.list(() => {})],
    [MsgKind.ERROR, encodeBody(wire.ErrorMsg, { kind: 1, description: 'gone', code: -1 }), metrics],
    [MsgKind.DATA, gzipSync('# TYPE m gauge\nm 1\n'), metrics],
    [MsgKind.DATA, zstd(families), metrics],
    [MsgKind.DATA, families, metrics, zstd],
  ];
  for (const [kind, valid, ask, wrap = (bytes: Buffer) => bytes] of replies) {
    async function isRefused(body: Buffer) {
      const outcome = ask().catch((error: unknown) => error);
      device.send(encodeEnvelope({ kind, sid: device.lastSid, complete: true, payload: wrap(body) }));
      const error = await outcome;
      if (error instanceof Error && !(error instanceof ProtocolError || error instanceof DeviceError))
        throw error;
      return error instanceof ProtocolError;
    }
    for (let run = 0; run < 2500; run++) tally(await isRefused(mutate(valid)));
    assert.not(await isRefused(Buffer.from(valid)));
  }
  // A list that has gained a digest has the gateway ask for the device's things.
  device.link.drop({ reason: 'Ended', message: 'the test is over' });
});

const PUBLIC_KEY =
  'MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEf+ydDxRl/ElSRkfxYchYNckcNjFd0vGr0SY84XqkKmMMlne3dUW5McMTqQyCBt6hL5ocGf4BY2gPUsAAXabZXw==';
const SECRET = Buffer.alloc(24, 7);

test('a damaged join token is refused without being quoted; with a fitting checksum it may only be a sound one', async () => {
  const { mutate } = mutations(7);
  const { cert: authority } = await createCa('test');
  const text = formatToken({
    url: 'mqtts://gateway.example:8883',
    authority,
    id: 'default/t',
    secret: SECRET,
  });
  const token = parseToken(text);
  const body = Buffer.from(text.slice(4), 'base64url').subarray(0, -4);
  const sealed = (bytes: Buffer) =>
    `mt1.${Buffer.concat([bytes, createHash('sha256').update(bytes).digest().subarray(0, 4)]).toString('base64url')}`;
  assert.is(sealed(body), text);
  for (let run = 0; run < 12_000; run++) {
    const bytes = mutate(Buffer.from(text));
    const result = parsed(bytes, ProtocolError, () => parseToken(bytes.toString()));
    if (result) assert.equal(result, token);
  }
  for (let run = 0; run < 8000; run++) {
    const bytes = mutate(body);
    const result = parsed(bytes, ProtocolError, () => parseToken(sealed(bytes)));
    if (result)
      assert.ok(/^(mqtts|wss):$/.test(new URL(result.url).protocol) && new X509Certificate(result.authority));
  }
  assert.throws(
    () => parseToken(text.slice(0, -1)),
    ({ message }: Error) => !message.includes(text.slice(4, 20)),
  );
});

test('a damaged EnrolRequest is refused by name, and only the right secret with a sound key and name joins', async () => {
  const { mutate } = mutations(8);
  const token = { spec: { secretHash: hashOfSecret(SECRET), expires: '2999-01-01T00:00:00Z' } };
  const tokens = new Map([['default/t', token]]);
  const joins = new Joins({ tokens, devices: { onChange() {} } } as any);
  joins.join = async (_token, _key, name) => ({ metadata: { namespace: 'default', name } }) as any;
  const current = await CertificateAuthority.load({ ...(await newCa()), links: [], retired: [] });
  const logins = { standing: () => 'topics', readCertificate() {} };
  const enrolment = new Enrolment({
    ca: { current },
    logins,
    joins,
    lifetimeMs: 60_000,
    log: recordingLog().log,
  } as any);
  async function ask(password: Buffer) {
    const attempt = {
      username: '',
      password,
      certificate: undefined,
      isSecure: true,
      address: '',
      isWaiting: () => true,
    };
    return {
      password,
      ...wire.EnrolReply.toObject(wire.EnrolReply.decode((await enrolment.answer(attempt)).payload)),
    } as any;
  }
  const publicKey = Buffer.from(PUBLIC_KEY, 'base64');
  const valid = { tokenId: 'default/t', tokenSecret: SECRET, publicKey, name: 'pi' };
  const request = (change = {}) => Buffer.from(encodeBody(wire.EnrolRequest, { ...valid, ...change }));
  const damaged = [
    ...Array.from({ length: 6000 }, () => mutate(request())),
    ...Array.from({ length: 1500 }, () => request({ publicKey: mutate(publicKey) })),
    ...Array.from({ length: 500 }, () => request({ name: String(mutate(Buffer.from('raspberry-pi.4'))) })),
  ];
  const refusals = new Set<string>();
  for (const { password, refusal, identity } of await Promise.all(damaged.map(ask))) {
    tally(Boolean(refusal));
    assert.is(Boolean(identity), !refusal);
    if (refusal) refusals.add(refusal);
    const { tokenSecret, name } = refusal ? valid : wire.EnrolRequest.decode(password);
    assert.ok(SECRET.equals(tokenSecret) && isDeviceName(name));
  }
  assert.equal([...refusals].sort(), ['BadEnrolment', 'NotEnrolled', 'UnknownToken']);
  assert.is((await ask(request())).identity.device, 'default/pi');
});

test('the cases above have had at least 100,000 inputs refused', () => {
  assert.ok(total.refused >= 100_000, `${total.refused} of ${total.fed}`);
});

test.run();
