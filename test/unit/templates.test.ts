import fc from 'fast-check';
import * as assert from 'uvu/assert';
import { FILTERS } from '../../src/stock/jinja/builtins/filters.ts';
import { METHODS } from '../../src/stock/jinja/builtins/methods.ts';
import { float, parseJson } from '../../src/stock/jinja/json.ts';
import { TEMPLATE_LIMITS } from '../../src/stock/jinja/python/limits.ts';
import { compileTemplate, TemplateError } from '../../src/stock/jinja/template.ts';
import { CASES, renderCase } from '../support/stock/template-cases.ts';
import { suite } from '../support/suite.ts';

const test = suite("Home Assistant's templates");
const SEEDED = { seed: 1, numRuns: 1000 };

const render = (source: string, variables = {}) => compileTemplate(source).render(variables);

function assertFails(work: () => unknown, message: RegExp, label: string) {
  assert.throws(work, (error: Error) => error instanceof TemplateError && message.test(error.message), label);
}

for (const [name, cases] of Object.entries(CASES))
  test(name, () => {
    assert.equal(
      cases.map(([source]) => [source, renderCase(source)]),
      cases,
    );
  });

test('plain values are variables, and one may be marked as a float', () => {
  const variables = { a: 22, b: float(22), c: 0.5, d: { e: [null] }, f: undefined };
  assert.is(
    render('{{ a }} {{ b }} {{ c }} {{ d }} {{ f is defined }}', variables),
    "22 22.0 0.5 {'e': [None]} False",
  );
});

test('what a rendering assigns is gone by the next', () => {
  const template = compileTemplate('{{ a }}{% set a = 2 %}{{ a }}');
  const variables = { a: 1 };
  assert.equal([template.render(variables), template.render(variables), variables], ['12', '12', { a: 1 }]);
});

test('now is the time of the rendering', () => {
  const before = Math.floor(Date.now() / 1000);
  assert.ok(Number(render('{{ as_timestamp(now().strftime("%Y-%m-%d %H:%M:%S")) }}')) >= before);
});

test('what is not supported is named when the template is compiled', () => {
  for (const [source, message] of [
    ['{% for a in b %}{% endfor %}', /tag "for"/],
    ['{% macro a() %}{% endmacro %}', /tag "macro"/],
    ['{% include "a" %}', /tag "include"/],
    ['{% set a.b = 1 %}', /"set"/],
    ['{{ value | regex_replace("a") }}', /filter "regex_replace"/],
    ['{{ value is match("a") }}', /test "match"/],
    ['{{ states("sensor.a") }}', /function "states"/],
    ['{{ range(9) }}', /function "range"/],
    ['{{ value.encode() }}', /method "encode"/],
  ] as const)
    assertFails(() => compileTemplate(source), message, source);
});

test("no name leads to anything of JavaScript's", () => {
  for (const name of [
    'constructor',
    '__proto__',
    'toString',
    'length',
    'entries',
    'items',
    'value',
    'seconds',
  ]) {
    for (const owner of ['value_json', '{}', '[]', '(1,)', '"a"', '1', '1.0', 'none', 'now()'])
      assert.is(
        render(`{{ (${owner}).${name} }}{{ (${owner})["${name}"] }}`, { value_json: {} }),
        '',
        `${owner}.${name}`,
      );
    assert.is(render(`{{ value_json.${name} }}`, { value_json: {} }), '');
    assert.is(render(`{{ ${name} }}{{ "${name}" in a }}`, { a: {} }), 'False');
  }
  for (const call of [
    'constructor()',
    'a.constructor()',
    'a | constructor',
    'a is constructor',
    '[1] | map("toString")',
    '"{0.a}".format(1)',
  ])
    assertFails(() => render(`{{ ${call} }}`), /not supported/, call);
  for (const text of ['{"__proto__": {"a": 1}}', '{"__proto__": {"a": 1}, "b": 1.0}'])
    assert.is(render('{{ j.a }}{{ j["__proto__"].a }}', { j: parseJson(text) }), '1');
});

test('a source that is too long or too deep is refused', () => {
  for (const [source, message] of [
    ['a'.repeat(TEMPLATE_LIMITS.sourceLength + 1), /longer than/],
    [`{{ 1${'+1'.repeat(1100)} }}`, /tokens/],
    [`{{ ${'('.repeat(40)}1${')'.repeat(40)} }}`, /nested/],
    [`{{ ${'-'.repeat(40)}1 }}`, /nested/],
    [`{{ ${'not '.repeat(40)}1 }}`, /nested/],
    [`${'{% if 1 %}'.repeat(40)}${'{% endif %}'.repeat(40)}`, /nested/],
  ] as const)
    assertFails(() => compileTemplate(source), message, source.slice(0, 20));
});

test('the longest chains fit on the stack', () => {
  assert.is(render(`{{ 1${'+1'.repeat(1020)} }}`), '1021');
  assert.is(render(`{{ 1${'|abs'.repeat(1020)} }}`), '1');
});

test('nothing grows beyond the limits, and the next rendering starts afresh', () => {
  const doubled = (step: string) => `{% set a = "ab" %}${`{% set a = ${step} %}`.repeat(30)}`;
  const tooMuchWork = [
    '"a" * 10**9',
    '[1] * 10**9',
    '[[1] * 999] * 999',
    '"%999999999d" % 1',
    '"{:999999999}".format(1)',
    '("{0}" * 999).format("a" * 999)',
    '("%(a)s" * 999) % {"a": "a" * 999}',
    '"1".zfill(10**9)',
    '("a" * 999).replace("", "b" * 999)',
    '("a" * 999) | join("b" * 999)',
    '(["a" * 999] * 999) | map("upper") | length',
    '([[1]] * 999) | sum(start=[])',
    '("b" + "a" * 9999) in "a" * 30000',
    '[1] | tojson(10**9)',
    '1.5 | round(10**9)',
  ].map((expression) => `{{ ${expression} }}`);
  tooMuchWork.push(
    doubled('a ~ a'),
    doubled('a + a'),
    `${doubled('[a, a]')}{{ a }}`,
    `${doubled('[a, a]')}{{ a == a }}`,
  );
  for (const source of tooMuchWork) assertFails(() => render(source), /steps/, source);
  for (const expression of ['9**9**9**9', '9**(9**9)', '2**1000 * 2**1000', '("9" * 9999) | int'])
    assertFails(() => render(`{{ ${expression} }}`), /bits/, expression);
  assert.is(render('{{ (-1)**(9**99) }} {{ [] * 9**99 }} {{ ("a" * 9999) | length }}'), '-1 [] 9999');
});

test('a payload of any depth or length costs at most an error', () => {
  for (const core of ['1', '1.0']) {
    const value_json = parseJson(`${'['.repeat(50_000)}${core}${']'.repeat(50_000)}`);
    for (const source of ['{{ value_json }}', '{{ value_json | tojson }}', '{{ value_json == value_json }}'])
      assertFails(() => render(source, { value_json }), /nested/, source);
  }
  const value_json = parseJson(`{"long": "${'\\n'.repeat(500_000)}", "a": 1.0}`);
  assert.is(render('{{ value_json.a + 1 }}', { value_json }), '2.0');
});

test('devices share a compiled template, and one that has left the cache still renders', () => {
  const first = compileTemplate('{{ value + 1 }}');
  assert.is(compileTemplate('{{ value + 1 }}'), first);
  for (let count = 0; count * 1000 <= TEMPLATE_LIMITS.cachedLength; count++)
    compileTemplate(String(count).padEnd(1000));
  assert.is.not(compileTemplate('{{ value + 1 }}'), first);
  assert.is(first.render({ value: 1 }), '2');
});

test('JSON keeps what Python keeps, and what is not JSON is a SyntaxError', () => {
  for (const [text, printed] of [
    ['21.0', '21.0'],
    ['[1.00 , 1E2, -0, -0.0]', '[1.0, 100.0, 0, -0.0]'],
    ['[9007199254740993]', '[9007199254740993]'],
    ['[1.00000000000000001]', '[1.0]'],
    ['{"b": 1, "1" : 2, "b": 3}', "{'b': 3, '1': 2}"],
  ])
    assert.is(render('{{ value_json }}', { value_json: parseJson(text!) }), printed);
  for (const text of ['', 'ON', '{"a": 1.0', 'nan'])
    assert.throws(
      () => parseJson(text),
      (error: Error) => error instanceof SyntaxError,
    );
});

test('any JSON comes back as it was, however it is parsed', () => {
  const property = fc.property(fc.json({ maxDepth: 3 }), (text) => {
    for (const whole of [`[${text}]`, `[${text}, 1.0]`])
      assert.equal(JSON.parse(render('{{ j[0] | to_json }}', { j: parseJson(whole) })), JSON.parse(text));
  });
  fc.assert(property, { ...SEEDED, numRuns: 300 });
});

test('any template gives text or a TemplateError', () => {
  const atom = fc.constantFrom(
    ...'0 -1 2 0.5 1e308 9**99 none true gone value value_json value_json.rows [] (1,) {1:2} "" "a" "%s" "{}" "nan"|float now()'.split(
      ' ',
    ),
  );
  const operator = fc.constantFrom(...'+ - * / // % ** ~ < == in and if , : | . ( ]'.split(' '));
  const list = fc.array(atom, { maxLength: 3 });
  const suffix = fc.oneof(
    fc
      .tuple(fc.constantFrom(...Object.keys(FILTERS)), list)
      .map(([name, values]) => `|${name}(${values.join()})`),
    fc
      .tuple(fc.constantFrom(...Object.keys(METHODS)), list)
      .map(([name, values]) => `.${name}(${values.join()})`),
    fc.tuple(operator, atom).map((parts) => ` ${parts.join(' ')}`),
    list.map((bounds) => `[${bounds.join(':')}]`),
  );
  let rendered = 0;
  const property = fc.property(atom, fc.array(suffix, { minLength: 1, maxLength: 2 }), (first, suffixes) => {
    if (renderCase(`{{ ${suffixes.reduce((inner, next) => `(${inner})${next}`, first)} }}`) !== null)
      rendered++;
  });
  fc.assert(property, { ...SEEDED, numRuns: 5000 });
  assert.ok(rendered > 300);
});

test.run();
