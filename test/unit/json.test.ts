import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { FieldError } from '../../src/protocol/json-body.ts';
import { commandToJson, messageFromJson } from '../../src/protocol/json-envelopes.ts';
import {
  CmdKind,
  decodeBody,
  encodeBody,
  MsgKind,
  NO_BYTES,
  toNumber,
  wire,
} from '../../src/protocol/envelope.ts';
import { suite } from '../support/suite.ts';
import { jsonDialect } from '../../src/dialects/motelet/json/dialect.ts';

const test = suite('the JSON form');
const read = (message: unknown) => messageFromJson(Buffer.from(JSON.stringify(message)));
const command = (fields: object) =>
  JSON.parse(
    commandToJson({ kind: 0, sid: 7, seq: 0, complete: true, credit: 0, payload: NO_BYTES, ...fields }),
  );

test('a command has its short name, its sid as text, and its body in the proto3 mapping', () => {
  const payload = encodeBody(wire.SignalCmd, { sid: 2 ** 52, signal: wire.SignalCmd.Signal.TERM });
  assert.equal(command({ kind: CmdKind.SIGNAL, payload }), {
    kind: 'SIGNAL',
    sid: '7',
    body: { sid: '4503599627370496', signal: 'TERM' },
  });
  assert.equal(command({ seq: 2, complete: false, payload: Buffer.from('é') }), {
    kind: 'DATA',
    sid: '7',
    seq: '2',
    complete: false,
    text: 'é',
  });
  assert.equal(command({ payload: Buffer.from([0xff]) }), { kind: 'DATA', sid: '7', payload: '/w==' });
});

test('every spelling of a message gives the same bytes', () => {
  const plain = {
    kind: 'NODE_STATUS',
    sid: '7',
    body: { capacity: { memoryBytes: '5000000000' }, conditions: { ready: 'HEALTHY' } },
  };
  const loose = {
    kind: 11,
    sid: 7,
    complete: 'true',
    body: { capacity: { memory_bytes: 5e9, cpu_count: null }, conditions: { ready: '1' } },
  };
  const text = `\uFEFF${JSON.stringify(plain, null, 2)}\r\n`;
  for (const bytes of [
    Buffer.from(JSON.stringify(loose)),
    Buffer.from(text),
    Buffer.from(text, 'utf16le'),
    Buffer.from(text, 'utf16le').swap16(),
  ])
    assert.equal(messageFromJson(bytes), read(plain));
  assert.is(toNumber(decodeBody(wire.NodeStatusMsg, read(plain).payload).capacity.memoryBytes), 5e9);
  assert.equal(read({ sid: 1, text: 'x' }), {
    kind: MsgKind.DATA,
    sid: 1,
    seq: undefined,
    credit: 0,
    complete: true,
    payload: Buffer.from('x'),
  });
  const { payload } = read({ kind: 'peripheral_operation_result', text: 'done' });
  assert.equal(decodeBody(wire.PeripheralOperationResultMsg, payload).data.map(String), ['done']);
});

test('what cannot be read is named', () => {
  const faults = {
    kind: { kind: 'HELLO' },
    sid: { sid: -1 },
    seq: { seq: '9007199254740993' },
    extra: { extra: 1 },
    text: { kind: 'ERROR', text: 'x' },
    body: { kind: 'DATA', body: { text: 'x' } },
    payload: { payload: 'not base64!' },
    'body.code': { kind: 'ERROR', body: { code: 1.5 } },
    'body.propertys': { kind: 'PERIPHERAL_STATUS', body: { propertys: {} } },
    'body.properties.a': { kind: 'PERIPHERAL_STATUS', body: { properties: { a: [] } } },
    'body.extInfo[1].target': { kind: 'NODE_STATUS', body: { extInfo: [{}, { target: 9 }] } },
  };
  for (const [field, message] of Object.entries(faults))
    assert.throws(
      () => read(message),
      (error: any) => error.field === field,
      field,
    );
});

test("a C string's NUL, and UTF-16 without a byte-order mark, are refused as not JSON", () => {
  for (const bytes of [Buffer.from('{"kind":"DONE"}\0'), Buffer.from('{"kind":"DONE"}', 'utf16le')])
    assert.throws(() => messageFromJson(bytes), /^not JSON: .* position \d+/);
});

test('any JSON is either read or refused with a FieldError', () => {
  const names = fc.constantFrom(
    'capacity',
    'cpuCount',
    'extInfo',
    'properties',
    'peripherals',
    'state',
    'code',
    'agent',
    'allow',
    'data',
    '__proto__',
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.jsonValue({ maxDepth: 1 }),
      fc.dictionary(names, tie('value'), { maxKeys: 2 }),
    ),
  }));
  const property = fc.property(fc.constantFrom(...Object.values(MsgKind)), value, (kind, body) => {
    try {
      assert.instance(read({ kind, body }).payload, Uint8Array);
    } catch (error) {
      assert.instance(error, FieldError);
    }
  });
  fc.assert(property, { seed: 7, numRuns: 5000 });
});

test('every command whose comment in the protocol names a body is given one', () => {
  const [commands] = readFileSync('protos/envelope.proto', 'utf8').split('message Msg');
  const kinds = [...commands!.matchAll(/\/\/ \w+Cmd\b.*\n +\w+ = (\d+);/g)].map(([, kind]) => Number(kind));
  assert.ok(kinds.length > 15);
  const envelope = { sid: 1, seq: 0, complete: true, credit: 0, payload: new Uint8Array() };
  assert.equal(
    kinds.filter((kind) => !JSON.parse(commandToJson({ ...envelope, kind })).body),
    [],
  );
});

test('a will behind another broker is read as forgivingly as any other message', () => {
  const wills = [
    '{"kind":"state","body":{"kind":"offline"}}',
    '{"kind":"STATE","body":{"Kind":" Offline"}}\r\n',
  ];
  assert.equal(
    [...wills, '{"kind":"DONE"}', 'offline'].map((text) =>
      jsonDialect({} as any).topics.brokered!.presenceIn({ topic: 'a/json/msg', payload: Buffer.from(text) }),
    ),
    ['offline', 'offline', undefined, undefined],
  );
});

test.run();
