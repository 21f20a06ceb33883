import * as assert from 'uvu/assert';
import { applyExtInfo, ExtInfoError, NO_EXT_INFO, type ExtInfo } from '../../src/node/ext-info.ts';
import { wire } from '../../src/protocol/envelope.ts';
import { suite } from '../support/suite.ts';
import { extInfoEntry } from '../../src/dialects/motelet/status-report.ts';

type Entry = wire.NodeExtInfo.$Properties;

const test = suite('ext info');
const { SET, ADD, MINUS } = wire.NodeExtInfo.Operator;
const { STRING, NUMBER } = wire.NodeExtInfo.ValueType;
const { LABEL } = wire.NodeExtInfo.Target;

const note = (targetKey: string, value = 'v', more: Entry = {}) => ({ targetKey, value, ...more });
const label = (key: string, value = 'v', more: Entry = {}) => note(key, value, { target: LABEL, ...more });
const apply = (entries: Entry[], previous: ExtInfo = NO_EXT_INFO) =>
  applyExtInfo(entries.map(extInfoEntry), previous, () => false);

function result(old: string | undefined, operator: number, value: string, valueType: number) {
  const previous: ExtInfo = { labels: {}, annotations: old === undefined ? {} : { key: old } };
  return apply([note('key', value, { operator, valueType })], previous).annotations.key;
}

function refuses(attempt: () => unknown, why: RegExp) {
  assert.throws(
    attempt,
    (error: Error) => error instanceof ExtInfoError && why.test(error.message),
    String(why),
  );
}

test('an entry is an annotation unless it asks to be a label, and the two do not mix', () => {
  const previous = { labels: { key: 'label-' }, annotations: { key: 'note-' } };
  assert.equal(apply([note('key', 'a', { operator: ADD }), label('key', 'b', { operator: ADD })], previous), {
    labels: { key: 'label-b' },
    annotations: { key: 'note-a' },
  });
});

test('strings are replaced and appended to, and cannot be subtracted', () => {
  assert.is(result('old', SET, '007', STRING), '007');
  assert.is(result('1', ADD, '1', STRING), '11');
  assert.is(result(undefined, ADD, 'first', STRING), 'first');
  assert.is(result('old', SET, '', STRING), '');
  refuses(() => result('ab', MINUS, 'b', STRING), /MINUS needs a number/);
});

test('numbers are computed exactly and written as plain decimals', () => {
  const cases = [
    ['text', SET, '+007.500', '7.5'],
    [undefined, SET, '1e21', '1000000000000000000000'],
    [undefined, SET, '1E-7', '0.0000001'],
    [undefined, SET, '-0.0', '0'],
    [undefined, ADD, '.5', '0.5'],
    ['', MINUS, '2', '-2'],
    ['0.1', ADD, '0.2', '0.3'],
    ['0.3', MINUS, '0.1', '0.2'],
    ['0.25', MINUS, '1', '-0.75'],
    ['1.5', MINUS, '-8.5', '10'],
    ['99999999999999999999', ADD, '1', '100000000000000000000'],
    ['12345678901234567890', MINUS, '0.01', '12345678901234567889.99'],
  ] as const;
  for (const [old, operator, value, expected] of cases)
    assert.is(result(old, operator, value, NUMBER), expected);
});

test('what is not a number is refused, as operand or as present value', () => {
  for (const value of ['', ' 1', '1,5', '0x10', 'NaN', 'Infinity', '1e999999999', '.', '9'.repeat(300)]) {
    refuses(() => result(undefined, SET, value, NUMBER), /is not a number/);
  }
  refuses(() => result('text', ADD, '1', NUMBER), /present value is not a number/);
});

test('one trailing newline is trimmed', () => {
  assert.is(result('1', ADD, '1\n', NUMBER), '2');
  assert.is(apply([label('site', 'north\r\n')]).labels.site, 'north');
  assert.is(result(undefined, SET, 'a\n\tb\n\n', STRING), 'a\n\tb\n');
});

test('entries for one key do not chain: the last wins', () => {
  const add = (value: string) => note('count', value, { operator: ADD, valueType: NUMBER });
  assert.is(
    apply([add('1'), add('5')], { labels: {}, annotations: { count: '10' } }).annotations.count,
    '15',
  );
});

test('keys that the list no longer has are dropped', () => {
  assert.equal(apply([note('new')], { labels: { a: '1' }, annotations: { b: '2' } }), {
    labels: {},
    annotations: { new: 'v' },
  });
});

test('one bad entry refuses the whole list, names its key, and changes nothing', () => {
  const previous = { labels: { good: 'old' }, annotations: {} };
  refuses(() => apply([label('good', 'new'), label('bad', 'two words')], previous), /^"bad": .*label value/);
  assert.equal(previous, { labels: { good: 'old' }, annotations: {} });
});

test('reserved domains and their subdomains are refused, and look-alikes are not', () => {
  for (const domain of ['kubernetes.io', 'k8s.io', 'motelet.dev']) {
    for (const entry of [note, label]) {
      for (const key of [`${domain}/a`, `node-role.${domain}/a`, `a.b.${domain}/a`]) {
        refuses(() => apply([entry(key)]), /cannot set keys under/);
      }
      refuses(() => apply([entry(`${domain.toUpperCase()}/a`)]), /not a valid key/);
    }
    for (const key of [`not${domain}/a`, `${domain}.example.com/a`, `example.com/${domain}`, domain]) {
      assert.equal(apply([label(key)]).labels, { [key]: 'v' });
    }
  }
});

test("the operator's keys are refused, in their own field only", () => {
  const isOperators = (field: string, key: string) => field === 'labels' && key === 'site';
  refuses(
    () => applyExtInfo([extInfoEntry(label('site'))], NO_EXT_INFO, isOperators),
    /the operator set this key/,
  );
  assert.is(applyExtInfo([extInfoEntry(note('site'))], NO_EXT_INFO, isOperators).annotations.site, 'v');
});

test('invalid keys, values and enum numbers are refused with a short, printable reason', () => {
  for (const key of ['', 'a/b/c', '/a', 'a b', 'a\n', '__proto__', 'k'.repeat(64)]) {
    refuses(() => apply([note(key)]), /not a valid key/);
  }
  refuses(() => apply([note(`\u001b[2J${'k'.repeat(9000)}`)]), /^[ -~]{1,200}$/);
  refuses(() => apply([label('a', '-1', { valueType: NUMBER })]), /not a valid label value/);
  refuses(() => apply([note('a', '\u001b[2J')]), /control characters/);
  for (const field of ['target', 'operator', 'valueType']) {
    refuses(() => apply([note('a', '1', { [field]: 9 })]), /is unknown/);
  }
});

test('the number of entries, each value and the whole list are bounded', () => {
  const many = (length: number, value: string) =>
    Array.from({ length }, (_, index) => note(`k${index}`, value));
  assert.is(Object.keys(apply(many(64, 'v')).annotations).length, 64);
  refuses(() => apply(many(65, 'v')), /more than 64 entries/);
  assert.is(result('x'.repeat(4095), ADD, 'x', STRING)?.length, 4096);
  refuses(() => result('x'.repeat(4096), ADD, 'x', STRING), /over 4096/);
  refuses(() => apply([label('a', 'x'.repeat(64))]), /not a valid label value/);
  refuses(() => apply(many(9, 'x'.repeat(4000))), /in all/);
});

test('keys named like members of every object start empty, as others do', () => {
  const { labels } = apply([
    label('constructor', 'a', { operator: ADD }),
    label('toString', '2', { operator: ADD, valueType: NUMBER }),
  ]);
  assert.is(JSON.stringify(labels), '{"constructor":"a","toString":"2"}');
});

test.run();
