import { isMap, isScalar, isSeq, LineCounter, parseDocument, type Node } from 'yaml';
import type { ExtInfoRule } from '../status/ext-info.ts';
import { readTextFile } from '../../../src/formats/text-file.ts';
import { firstYamlError, yamlPitfall } from '../../../src/formats/yaml-pitfalls.ts';

export interface ConfigFile {
  /** The agent's flags, by their camelCase names, each with the place where it was written. */
  flags: Map<string, { value: string; place: string }>;
  extInfo: ExtInfoRule[];
}

/** The flags that can be repeated. */
const LISTS = /^(allow\w*|discover|reserve|peripheral\w+)$/;
const RULE_KEYS = ['label', 'annotation', 'value', 'file', 'command', 'type', 'operator'];

/** A key may also be spelt as its flag is. */
export function keyName(written: string): string {
  return written.replace(/[-_]([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

function isBlank(node: unknown): boolean {
  return node === null || (isScalar(node) && node.value === '' && node.type === 'PLAIN');
}

/** Reads YAML nodes, and refuses the wrong ones with their file and line. */
class Reader {
  readonly lines = new LineCounter();
  readonly #path: string;

  constructor(path: string) {
    this.#path = path;
  }

  placeOf(node: unknown): string {
    return `${this.#path}:${this.lines.linePos((node as Node | null)?.range?.[0] ?? 0).line}`;
  }

  fail(node: unknown, problem: string): never {
    throw new Error(`${this.placeOf(node)}: ${problem}`);
  }

  /** A key that is left without a value counts as absent. */
  fields(node: unknown, known: string[]): Map<string, unknown> {
    if (!isMap(node)) this.fail(node, 'expected lines of "key: value"');
    const fields = new Map<string, unknown>();
    for (const { key, value } of node.items) {
      const name = keyName(this.text(key));
      if (!known.includes(name))
        this.fail(key, `unknown key "${this.text(key)}"; the keys are ${known.join(', ')}`);
      if (fields.has(name)) this.fail(key, `"${name}" is given twice`);
      if (!isBlank(value)) fields.set(name, value);
    }
    return fields;
  }

  text(node: unknown): string {
    return isScalar(node) ? String(node.value) : this.fail(node, 'expected a single value');
  }

  list(node: unknown): unknown[] {
    return isSeq(node) ? node.items : this.fail(node, 'expected a list');
  }

  command(node: unknown): string[] {
    const words = this.list(node).map((word) => this.text(word));
    return words[0] ? words : this.fail(node, 'expected a program and its arguments');
  }

  choice<Word extends string>(node: unknown, words: [Word, ...Word[]]): Word {
    const word = node === undefined ? words[0] : words.find((each) => each === this.text(node).toUpperCase());
    return word ?? this.fail(node, `expected one of ${words.join(', ').toLowerCase()}`);
  }

  onlyOne(node: unknown, fields: Map<string, unknown>, keys: string[]): string {
    const [key, other] = keys.filter((each) => fields.has(each));
    return key && !other ? key : this.fail(node, `an extInfo entry needs exactly one of ${keys.join(', ')}`);
  }
}

function extInfoRule(reader: Reader, node: unknown): ExtInfoRule {
  const fields = reader.fields(node, RULE_KEYS);
  const target = reader.onlyOne(node, fields, ['label', 'annotation']);
  const origin = reader.onlyOne(node, fields, ['value', 'file', 'command']);
  const given = fields.get(origin);
  return {
    target: target === 'label' ? 'LABEL' : 'ANNOTATION',
    key: reader.text(fields.get(target)),
    type: reader.choice(fields.get('type'), ['STRING', 'NUMBER']),
    operator: reader.choice(fields.get('operator'), ['SET', 'ADD', 'MINUS']),
    source:
      origin === 'command'
        ? { command: reader.command(given) }
        : origin === 'file'
          ? { file: reader.text(given) }
          : { value: reader.text(given) },
  };
}

export function readConfigFile(path: string, flagNames: string[]): ConfigFile {
  const text = readTextFile(path, '--config');
  const pitfall = yamlPitfall(text);
  if (pitfall) throw new Error(`${path}:${pitfall.line}: ${pitfall.cause}`);
  const reader = new Reader(path);
  // With this schema every value is text, so 1.10, 0644 and "no" stay as they were typed.
  const options = { schema: 'failsafe', lineCounter: reader.lines, prettyErrors: false } as const;
  const { contents, errors } = parseDocument(text, options);
  const syntaxError = firstYamlError(errors);
  if (syntaxError) {
    const { pos, code, message } = syntaxError;
    reader.fail(
      { range: pos },
      code === 'MULTIPLE_DOCS' ? 'expected only one document; remove "---"' : message,
    );
  }
  const fields = isBlank(contents)
    ? new Map<string, unknown>()
    : reader.fields(contents, [...flagNames, 'extInfo']);
  const rules = fields.has('extInfo') ? reader.list(fields.get('extInfo')) : [];
  fields.delete('extInfo');
  const flags = [...fields].map(([name, node]) => {
    const value =
      LISTS.test(name) && isSeq(node)
        ? node.items.map((word) => reader.text(word)).join()
        : reader.text(node);
    return [name, { value, place: reader.placeOf(node) }] as const;
  });
  return { flags: new Map(flags), extInfo: rules.map((node) => extInfoRule(reader, node)) };
}
