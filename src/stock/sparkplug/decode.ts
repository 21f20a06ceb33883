import protobuf, { type Reader } from 'protobufjs/minimal.js';
import { LimitError } from '../errors.ts';
import { SPARKPLUG_LIMITS } from './limits.ts';
import { METRIC, PAYLOAD, PROPERTY, PROPERTY_SET, TEMPLATE } from './schema.ts';
import type { Payload, ScalarTags, WireMetric, WireTemplate, WireValue } from './schema.ts';

function uint64(reader: Reader): bigint {
  const { low, high } = reader.uint64();
  return high === 0 ? BigInt(low >>> 0) : (BigInt(high >>> 0) << 32n) | BigInt(low >>> 0);
}

class Decoder {
  readonly #reader: Reader;
  #parts = 0;

  constructor(bytes: Uint8Array) {
    this.#reader = protobuf.Reader.create(bytes);
  }

  payload(): Payload {
    const reader = this.#reader;
    const payload: Payload = { metrics: [] };
    while (reader.pos < reader.len) {
      const tag = reader.tag();
      if (tag === PAYLOAD.metrics) payload.metrics.push(this.#metric(0));
      else if (tag === PAYLOAD.seq) payload.seq = reader.uint32();
      else if (tag === PAYLOAD.uuid) payload.uuid = reader.string();
      else if (tag === PAYLOAD.body) payload.body = reader.bytes();
      else this.#skip(tag);
    }
    return payload;
  }

  #metric(depth: number): WireMetric {
    const reader = this.#reader;
    const metric: WireMetric = {};
    this.#message((tag) => {
      if (tag === METRIC.name) metric.name = reader.string();
      else if (tag === METRIC.alias) metric.alias = uint64(reader);
      else if (tag === METRIC.datatype) metric.datatype = reader.uint32();
      else if (tag === METRIC.isHistorical) metric.isHistorical = reader.bool();
      else if (tag === METRIC.isNull) metric.isNull = reader.bool();
      else if (tag === METRIC.properties) metric.properties = this.#properties();
      else if (tag === METRIC.bytes) metric.bytes = reader.bytes();
      else if (tag === METRIC.template && depth < SPARKPLUG_LIMITS.templateDepth)
        metric.template = this.#template(depth + 1);
      else this.#scalar(tag, METRIC, metric);
    });
    return metric;
  }

  #template(depth: number): WireTemplate {
    const template: WireTemplate = { metrics: [] };
    this.#message((tag) => {
      if (tag === TEMPLATE.metrics) template.metrics.push(this.#metric(depth));
      else if (tag === TEMPLATE.ref) template.ref = this.#reader.string();
      else if (tag === TEMPLATE.isDefinition) template.isDefinition = this.#reader.bool();
      else this.#skip(tag);
    });
    return template;
  }

  /** [payloads-propertyset-keys-array-size] */
  #properties(): Map<string, WireValue> {
    const keys: string[] = [];
    const values: WireValue[] = [];
    this.#message((tag) => {
      if (tag === PROPERTY_SET.values) values.push(this.#property());
      else if (tag === PROPERTY_SET.keys && keys.length < SPARKPLUG_LIMITS.parts)
        keys.push(this.#reader.string());
      else this.#skip(tag);
    });
    return new Map(values.map((value, at) => [keys[at]?.toLowerCase() ?? '', value]));
  }

  #property(): WireValue {
    const value: WireValue = {};
    this.#message((tag) => {
      if (tag === PROPERTY.datatype) value.datatype = this.#reader.uint32();
      else if (tag === PROPERTY.isNull) value.isNull = this.#reader.bool();
      else this.#scalar(tag, PROPERTY, value);
    });
    return value;
  }

  #scalar(tag: number, tags: ScalarTags, value: WireValue): void {
    const reader = this.#reader;
    if (tag === tags.int) value.int = reader.uint32();
    else if (tag === tags.long) value.long = uint64(reader);
    else if (tag === tags.float) value.float = reader.float();
    else if (tag === tags.double) value.double = reader.double();
    else if (tag === tags.boolean) value.boolean = reader.bool();
    else if (tag === tags.string) value.string = reader.string();
    else this.#skip(tag);
  }

  #message(readField: (tag: number) => void): void {
    const reader = this.#reader;
    if (++this.#parts > SPARKPLUG_LIMITS.parts)
      throw new LimitError(`it is over the limit of ${SPARKPLUG_LIMITS.parts} metrics and properties`);
    const end = reader.size() + reader.pos;
    while (reader.pos < end) readField(reader.tag());
    if (reader.pos > end) throw new Error('a field is longer than its message');
  }

  #skip(tag: number): void {
    this.#reader.skipType(tag & 7, 0, tag >>> 3);
  }
}

export function decodePayload(bytes: Uint8Array): Payload {
  try {
    return new Decoder(bytes).payload();
  } catch (cause) {
    if (cause instanceof LimitError) throw cause;
    throw new Error(`it is no Sparkplug B payload: ${(cause as Error).message}`, { cause });
  }
}
