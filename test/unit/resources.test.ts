import * as assert from 'uvu/assert';
import { isSame, mapPatch } from '../../src/kube/difference.ts';
import { parseDuration } from '../../src/resources/duration.ts';
import { isLabelValue, isQualifiedName, isUnderDomain } from '../../src/resources/names.ts';
import { divideUp, MILLI, ONE, parseQuantity } from '../../src/resources/quantity.ts';
import { suite } from '../support/suite.ts';

const test = suite('resources');

test('quantities are read exactly, with every kind of suffix', () => {
  const cases = {
    '0': 0n,
    '5n': 5n,
    '5u': 5000n,
    '250m': 250n * MILLI,
    '0.25': 250n * MILLI,
    '+2k': 2000n * ONE,
    '129e6': 129_000_000n * ONE,
    '1E3': 1000n * ONE,
    '1E': 10n ** 18n * ONE,
    '1.5Gi': 3n * 2n ** 29n * ONE,
    '7Ei': 7n * 2n ** 60n * ONE,
    '9007199254740993': 9_007_199_254_740_993n * ONE,
    '-1.5': -1500n * MILLI,
  };
  for (const [text, expected] of Object.entries(cases)) assert.is(parseQuantity(text), expected, text);
});

test('a quantity finer than a billionth is rounded up, and text that is none counts as 0', () => {
  assert.is(parseQuantity('0.1n'), 1n);
  for (const text of [undefined, '', 'Gi', '1K', '1 Gi', '1GiB', 'many']) assert.is(parseQuantity(text), 0n);
});

test('division rounds up only what does not come out even', () => {
  const quotients = [0n, 1n, 10n, 11n, -10n, -11n].map((amount) => divideUp(amount, 10n));
  assert.equal(quotients, [0n, 1n, 1n, 2n, -1n, -1n]);
});

test('durations add up their terms, and need a unit', () => {
  const cases = { '0': 0, '0s': 0, '250ms': 250, '1.5s': 1500, '1h30m': 5_400_000, '1m5ms': 60_005 };
  for (const [text, expected] of Object.entries(cases)) assert.is(parseDuration(text), expected, text);
  for (const text of ['', '10', 's', '-1s', '1d', '1 s', '1S', '1s\n', '1..5s']) {
    assert.ok(Number.isNaN(parseDuration(text)), text);
  }
});

test('label values and keys follow the rules of Kubernetes', () => {
  for (const value of ['', 'a', 'A_b.c-9', 'v'.repeat(63)]) assert.ok(isLabelValue(value), value);
  for (const value of ['-a', 'a.', 'a b', 'ä', 'a\n', 'v'.repeat(64)]) assert.not(isLabelValue(value), value);
  for (const key of ['a', 'example.com/A_b', `${'p'.repeat(253)}/${'n'.repeat(63)}`]) {
    assert.ok(isQualifiedName(key), key);
  }
  for (const key of ['', '/a', 'a/', 'a/b/c', 'Example.com/a', 'a..b/c', 'a_b/c', `${'p'.repeat(254)}/n`]) {
    assert.not(isQualifiedName(key), key);
  }
});

test('only the prefix of a key puts it under a domain', () => {
  const keys = ['k8s.io/a', 'x.k8s.io/a', 'xk8s.io/a', 'k8s.io.x/a', 'k8s.io', 'x/k8s.io'];
  assert.equal(
    keys.filter((key) => isUnderDomain(key, ['k8s.io'])),
    ['k8s.io/a', 'x.k8s.io/a'],
  );
});

test('objects compare as the API server stores them, whatever their keys are called', () => {
  assert.ok(isSame({ a: [1, { b: null }], c: undefined }, { a: [1, {}] }));
  const different: object[][] = [
    [{ a: [1] }, { a: [1, 2] }],
    [{ a: '' }, {}],
    [{ constructor: 'x' }, {}],
  ];
  for (const [a, b] of different)
    assert.equal([isSame(a, b), isSame(b, a)], [false, false], JSON.stringify(a));
});

test('a map patch holds only what changes', () => {
  assert.is(mapPatch({ a: '1' }, { a: '1' }), undefined);
  const patch = mapPatch({ same: '1', other: '1', toString: '1' }, { same: '1', other: '2', valueOf: '' });
  assert.is(JSON.stringify(patch), '{"toString":null,"other":"2","valueOf":""}');
});

test.run();
