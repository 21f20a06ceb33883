import { parseJson } from '../../../src/stock/jinja/json.ts';
import { compileTemplate, TemplateError } from '../../../src/stock/jinja/template.ts';

/** As JSON, so that Python can read the same. */
export const VARIABLES = {
  value: '"21.55"',
  value_json: `{"t": 21.0, "n": 7, "big": 18446744073709551615, "on": true, "nil": null, "state": "Heat",
    "list": [3, 1.5, "x"], "deep": {"b": "it's", "2": [], "a": 1e2}, "rows": [{"id": 1, "v": 5}, {"id": 2, "v": 6}]}`,
};

/** Null for an error. */
export function renderCase(source: string): string | null {
  const variables = Object.entries(VARIABLES).map(([name, text]) => [name, parseJson(text)]);
  try {
    return compileTemplate(source).render(Object.fromEntries(variables));
  } catch (error) {
    if (error instanceof TemplateError) return null;
    throw error;
  }
}

type Case = [source: string, output: string | null];

/** By the name of their test. The real Jinja2 is asked about them too. */
export const CASES: Record<string, Case[]> = {
  'a path prints its value as Python does': [
    ['{{ value }}', '21.55'],
    ['{{value_json.t}}', '21.0'],
    ['{{ value_json["big"] }}', '18446744073709551615'],
    ["{{ value_json['on'] }}", 'True'],
    ['{{ value_json.nil }}', 'None'],
    ['{{ value_json.list }}', "[3, 1.5, 'x']"],
    ['{{ value_json.deep }}', `{'b': "it's", '2': [], 'a': 100.0}`],
    ['{{ value_json.rows[1].v }}', '6'],
    ['{{ value_json.rows.0.v }} {{ value_json.list[-1] }} {{ value[0] }}', '5 x 2'],
    [
      '{{ 1e16 }} {{ 0.00001 }} {{ -0.0 }} {{ 0x1f }} {{ (1,) }} {{ 1, none }}',
      '1e+16 1e-05 -0.0 31 (1,) (1, None)',
    ],
    [String.raw`{{ ['a\n\x00é', 'b' "c"] }}`, String.raw`['a\n\x00é', 'bc']`],
  ],
  'what is undefined prints as nothing, and fails when it is used': [
    ['{{ value_json.gone }}', ''],
    ['{{ value_json.nil.a }}{{ value_json.list[9] }}{{ value_json.list["0"] }}{{ 1 if false }}', ''],
    ['{{ value_json.gone.a }}', null],
    ['{{ value_json.gone + 1 }}', null],
    ['{{ value_json.gone > 1 }}', null],
    ['{{ value_json.gone | float(0) }}', null],
    ['{{ value_json.gone | is_defined }}', null],
    [
      '{{ value_json.nil | is_defined }} {{ gone == none }} {{ 1 in gone }} {{ gone ~ 1 }}',
      'None False False 1',
    ],
    ['{{ gone | default(1) }} {{ none | default(1) }} {{ 0 | d(1, true) }}', '1 None 1'],
  ],
  'arithmetic keeps integers and floats apart': [
    [
      '{{ 4 / 2 }} {{ 7 // 2 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 7.5 % -2 }} {{ 1 // 0.1 }}',
      '2.0 3 -4 2 -0.5 9.0',
    ],
    ['{{ 2 ** 64 }} {{ 10 ** -5 }} {{ -2 ** 2 }} {{ 2 ** 3 ** 2 }}', '18446744073709551616 1e-05 4 64'],
    [
      '{{ value_json.big - 1 }} {{ true + 1 }} {{ 1 + 2 * 3.0 }} {{ 0 * -1 }}',
      '18446744073709551614 2 7.0 0',
    ],
    ['{{ 1700000000123456789 / 1000000007 }}', '1699999988.2234569'],
    ['{{ "ab" * 2 + "c" }} {{ [1] + [2] * 2 }} {{ 1 ~ 2 * 3 }}', 'ababc [1, 2, 2] 16'],
    ['{{ int(float(value) * 10**1) }}', '215'],
    ['{{ value + 1 }}', null],
    ['{{ 1 / 0 }}', null],
    ['{{ 1.5 % 0 }}', null],
  ],
  'comparisons and tests follow Python': [
    ['{{ 1 == 1.0 == true }} {{ 1 == "1" }} {{ 1 < 2 < 2 }} {{ [1, 2] < [1, 3] }}', 'True False False True'],
    [
      '{{ "t" in value_json }} {{ "ea" in value_json.state }} {{ 3.0 not in value_json.list }}',
      'True True False',
    ],
    ['{{ {"a": [1]} == {"a": [1.0]} }} {{ (1,) == [1] }} {{ "a" < "B" }}', 'True False False'],
    ['{{ 0 or "a" }} {{ [] and 1 }} {{ not {} }} {{ not 0.0 }} {{ not "0" }}', 'a [] True True False'],
    [
      '{{ value_json.t is float }} {{ 1 is not none }} {{ value is number }} {{ value is is_number }}',
      'True True False True',
    ],
    ['{{ 9 is divisibleby 3 }} {{ 2 is in [1] }} {{ 1 if gone is defined else 2 }}', 'True False 2'],
    ['{{ value > 1 }}', null],
    ['{{ 1 in "1" }}', null],
  ],
  'conversions take a default, and fail without one': [
    [
      '{{ value | int }} {{ "1e3" | float }} {{ " 0x1F " | int(base=16) }} {{ -1.9 | int }}',
      '21 1000.0 31 -1',
    ],
    [
      '{{ "x" | int(-1) }} {{ none | float(default=0) }} {{ "" | float(1) }} {{ "nan" | float }}',
      '-1 0 1 nan',
    ],
    [
      '{{ "ON" | bool }} {{ bool(0) }} {{ "x" | bool(none) }} {{ is_number("inf") }}',
      'True False None False',
    ],
    ['{{ iif(1, "a", "b") }} {{ none | iif("a", "b", "c") }} {{ "" | iif }}', 'a c False'],
    ['{{ "x" | int }}', null],
    ['{{ "0x10" | float }}', null],
    ['{{ 1 | float(nothing=1) }}', null],
  ],
  'rounding is of the exact value, and halves go to even': [
    ['{{ 0.5 | round }} {{ 1.5 | round }} {{ 2.5 | round(0) }} {{ "7" | round(1) }}', '0 2 2 7.0'],
    ['{{ 2.675 | round(2) }} {{ 0.125 | round(2) }} {{ 1250 | round(-2) }}', '2.67 0.12 1200.0'],
    [
      '{{ 1.21 | round(1, "ceil") }} {{ -1.2 | round(0, "floor") }} {{ 1.3 | round(1, "half") }}',
      '1.3 -2 1.5',
    ],
    [
      '{{ none | round(default="?") }} {{ -3 | abs }} {{ -3.0 | abs }} {{ "2" | multiply(3) }}',
      '? 3 3.0 6.0',
    ],
    [
      '{{ value_json.big | bitwise_and(6) }} {{ bitwise_or(1, 4) }} {{ 16 | sqrt }} {{ log(8, 2) }}',
      '6 5 4.0 3.0',
    ],
  ],
  'text is cut, changed and formatted': [
    [
      '{{ value.split(".")[1] }} {{ " a  b ".split() }} {{ "a,b,c".split(",", 1) }}',
      "55 ['a', 'b'] ['a', 'b,c']",
    ],
    ['{{ value[:2] }} {{ value[-2:] }} {{ "a😀b"[::-1] }} {{ "😀" | length }}', '21 55 b😀a 1'],
    ['{{ value_json.on | lower }} {{ "a-b c" | title }} {{ "xax".strip("x").upper() }}', 'true A-B C A'],
    ['{{ value.replace("5", "$&", 1) }} {{ 11 | replace(1, 2) }} {{ "-7".zfill(4) }}', '21.$&5 22 -007'],
    ['{{ value.startswith(("1", "2")) }} {{ value.find("5") }} {{ "-".join(["a", "b"]) }}', 'True 3 a-b'],
    [
      '{{ "abcdef" | truncate(4, true, "", 0) }} {{ "one two three four" | truncate(11) }}',
      'abcd one two...',
    ],
    ['{{ "%02x%02X %5.1f%% %-3s|" % (10, 255, 0.25, "a") }} {{ "%d" | format(2.9) }}', '0aFF   0.2% a  | 2'],
    ['{{ "%e %g %(a)s" % (1, 2) }}', null],
    ['{{ "%e %g" % (1234.5, 0.00001) }} {{ "%(n)s" % value_json }}', '1.234500e+03 1e-05 7'],
    [
      '{{ "{:.2f} {:#06x} {:*^5} {a:,} {{}}".format(1, 255, "x", a=1234567) }}',
      '1.00 0x00ff **x** 1,234,567 {}',
    ],
    ['{{ "%d" % value }}', null],
    ['{{ value_json.nil[:1] }}', null],
  ],
  'lists and dictionaries are searched': [
    [
      '{{ {none: "a", 1: "b"}[value_json.nil] }} {{ {1: "b"}[1.0] }} {{ {1: "b"}["1"] | default("c") }}',
      'a b c',
    ],
    [
      '{{ value_json.get("gone") }} {{ value_json.get("nil", 1) }} {{ value_json.get("gone", 1) }}',
      'None None 1',
    ],
    ['{{ value_json.deep.keys() | list }} {{ ["a", "b"].index("b") }}', "['b', '2', 'a'] 1"],
    [
      '{{ [2, 1.5] | min }} {{ max(1, 3, 2) }} {{ ["b", "A"] | sort | join }} {{ [1, 2.0] | sum }}',
      '1.5 3 Ab 3.0',
    ],
    ['{{ value_json.rows | selectattr("id", "eq", 2) | map(attribute="v") | first }}', '6'],
    ['{{ "1,0,2".split(",") | map("int") | select | list }}', '[1, 2]'],
  ],
  'JSON is read and written': [
    ['{{ value_json.deep | tojson }}', String.raw`{"2": [], "a": 100.0, "b": "it\u0027s"}`],
    ['{{ {"é": [1.0, none], 1: true} | to_json }}', '{"é":[1.0,null],"1":true}'],
    ['{{ {"a": [1]} | tojson(1) }}', '{\n "a": [\n  1\n ]\n}'],
    [`{{ ('{"a": 2.0}' | from_json).a }} {{ "x" | from_json(0) }}`, '2.0 0'],
    ['{{ gone | tojson }}', null],
  ],
  'times are in UTC': [
    [
      '{{ 86400.5 | timestamp_utc }} {{ -1 | timestamp_local }}',
      '1970-01-02T00:00:00.500000+00:00 1969-12-31T23:59:59+00:00',
    ],
    ['{{ 1700000000 | timestamp_custom("%a %-d %b %y, %I:%M %p") }}', 'Tue 14 Nov 23, 10:13 PM'],
    ['{{ as_datetime("60") }} {{ as_datetime("2024-02-30") }}', '1970-01-01 00:01:00+00:00 None'],
    ['{{ as_datetime("2024-02-29 01:02:03-05:30").isoformat() }}', '2024-02-29T01:02:03-05:30'],
    ['{{ as_timestamp("1970-01-01T02:00:00+01:00") }} {{ as_datetime(0).year }}', '3600.0 1970'],
    ['{{ value | timestamp_utc }}', null],
  ],
  'tags choose, assign and trim': [
    ['{% if value_json.n > 7 %}a{% elif value_json.n == 7 %} b {% else %}c{% endif %}', ' b '],
    ['{% if 1 %}{% set value = none %}{% if 0 %}a{% endif %}{% endif %}{{ value }}', 'None'],
    ['a \n{%- if 1 -%}\n b {#- c -#} {{- 1 -}} \n{% endif %}\r\n\n', 'ab1\n'],
    ['{"a": {{ {"b": {"c": "}}"}}.b.c }}}', '{"a": }}}'],
    ['{% if 1 %}', null],
    ['{% endif %}', null],
    ['{{ 1 ', null],
    ['{{ }}', null],
  ],
};
