import { isObject } from '../../json-object.ts';
import { requireWithin } from '../../limits.ts';
import { isDecimal } from '../../../formats/decimal.ts';
import { isTopicFilter, isTopicName } from '../../../protocol/topic-filter.ts';
import { compileTemplate, type Template, TemplateError } from '../../jinja/template.ts';
import { ABBREVIATIONS } from './abbreviations.ts';
import { DISCOVERY_LIMITS } from './limits.ts';
import type { StateTemplate } from './payload.ts';

/** As Python prints it, which is what a template gives and what Home Assistant sends. */
export function pythonText(value: unknown): string | undefined {
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  return typeof value === 'string' || typeof value === 'number' ? String(value) : undefined;
}

/** What an entity makes us keep beyond its config's text. */
export interface Cost {
  templateCharacters: number;
  wildcardTopics: number;
}

/** One JSON object of a config, by the full names of its keys. A method throws if the value is of the wrong kind. */
export class Config {
  readonly cost: Cost;
  readonly #values = new Map<string, unknown>();

  constructor(json: Record<string, unknown>, cost: Cost = { templateCharacters: 0, wildcardTopics: 0 }) {
    for (const [key, value] of Object.entries(json)) this.#values.set(ABBREVIATIONS.get(key) ?? key, value);
    this.cost = cost;
  }

  get size(): number {
    return this.#values.size;
  }

  /** Undefined for null too. */
  get(key: string): unknown {
    return this.#values.get(key) ?? undefined;
  }

  has(key: string): boolean {
    return this.get(key) !== undefined;
  }

  /** It is there, and null: the device does not have that command. */
  isNull(key: string): boolean {
    return this.#values.get(key) === null;
  }

  inherit(parent: Config, keys: readonly string[]): void {
    for (const key of keys) if (!this.#values.has(key)) this.#values.set(key, parent.get(key));
  }

  require(...keys: string[]): void {
    if (!keys.some((key) => this.has(key) && this.get(key) !== '')) throw new Error(`it has no ${keys[0]}`);
  }

  child(json: unknown, what: string): Config {
    if (!isObject(json)) throw new Error(`${what} is not an object`);
    const child = new Config(json, this.cost);
    child.inherit(this, ['~']);
    return child;
  }

  text(key: string): string | undefined {
    const text = pythonText(this.get(key));
    if (text === undefined && this.has(key)) throw new Error(`${key} is not text`);
    return text;
  }

  number(key: string): number | undefined {
    const text = this.text(key);
    if (text === undefined) return undefined;
    if (!isDecimal(text) || !Number.isFinite(Number(text))) throw new Error(`${key} is not a number`);
    return Number(text);
  }

  flag(key: string): boolean {
    return /^(true|1|yes|on|enable)$/i.test(this.text(key) ?? '');
  }

  /** One item needs no brackets. */
  list(key: string): unknown[] {
    const value = this.get(key) ?? [];
    return Array.isArray(value) ? value : [value];
  }

  texts(key: string): string[] | undefined {
    if (!this.has(key)) return undefined;
    const items = this.list(key);
    requireWithin(items.length, DISCOVERY_LIMITS.options, key);
    return items.flatMap((item) => pythonText(item) ?? []);
  }

  stateTopic(key: string): string | undefined {
    const topic = this.#topic(key);
    if (topic === undefined || isTopicName(topic)) return topic;
    if (!isTopicFilter(topic)) throw new Error(`${key} is not a topic filter`);
    this.cost.wildcardTopics++;
    return topic;
  }

  commandTopic(key: string): string | undefined {
    const topic = this.#topic(key);
    if (topic !== undefined && !isTopicName(topic)) throw new Error(`${key} is not a topic name`);
    return topic;
  }

  /** The first of these that it has. */
  template(...keys: string[]): StateTemplate | undefined {
    const key = keys.find((each) => this.text(each));
    if (key === undefined) return undefined;
    const source = this.text(key) as string;
    this.cost.templateCharacters += source.length;
    return { compiled: compile(key, source), usesJson: source.includes('value_json') };
  }

  #topic(key: string): string | undefined {
    const written = this.text(key);
    if (!written) return undefined;
    const base = this.text('~');
    let topic = written;
    if (base !== undefined && written.startsWith('~')) topic = base + written.slice(1);
    else if (base !== undefined && written.endsWith('~')) topic = written.slice(0, -1) + base;
    requireWithin(topic.length, DISCOVERY_LIMITS.topicLength, `characters in ${key}`);
    return topic;
  }
}

function compile(key: string, source: string): Template {
  try {
    return compileTemplate(source);
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    throw new Error(`${key}: ${error.message}`, { cause: error });
  }
}
