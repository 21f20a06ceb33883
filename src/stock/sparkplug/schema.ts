// The fields of Sparkplug B's payload that a host needs. They are read with protobufjs's Reader, and not by generated
// code, which would build any number of metrics before we could count them.

const varint = (field: number): number => field << 3;
const fixed64 = (field: number): number => (field << 3) | 1;
const delimited = (field: number): number => (field << 3) | 2;
const fixed32 = (field: number): number => (field << 3) | 5;

/** A metric and a property have the same six kinds of value, from different field numbers on. */
const scalars = (first: number): ScalarTags => ({
  int: varint(first),
  long: varint(first + 1),
  float: fixed32(first + 2),
  double: fixed64(first + 3),
  boolean: varint(first + 4),
  string: delimited(first + 5),
});

export type ScalarTags = Record<keyof Scalars, number>;

export const PAYLOAD = {
  timestamp: varint(1),
  metrics: delimited(2),
  seq: varint(3),
  uuid: delimited(4),
  body: delimited(5),
};
export const METRIC = {
  name: delimited(1),
  alias: varint(2),
  datatype: varint(4),
  isHistorical: varint(5),
  isNull: varint(7),
  properties: delimited(9),
  ...scalars(10),
  bytes: delimited(16),
  template: delimited(18),
};
export const TEMPLATE = { metrics: delimited(2), ref: delimited(4), isDefinition: varint(5) };
export const PROPERTY_SET = { keys: delimited(1), values: delimited(2) };
export const PROPERTY = { datatype: varint(1), isNull: varint(2), ...scalars(3) };

/** As on the wire: the integers are unsigned. */
export interface Scalars {
  int?: number;
  long?: bigint;
  float?: number;
  double?: number;
  boolean?: boolean;
  string?: string;
}

export interface WireValue extends Scalars {
  datatype?: number;
  isNull?: boolean;
  bytes?: Uint8Array;
}

/** `is_transient` is not here: it only asks not to keep a value's history, and we keep none. */
export interface WireMetric extends WireValue {
  name?: string;
  alias?: bigint;
  isHistorical?: boolean;
  /** By their keys in lower case. */
  properties?: Map<string, WireValue>;
  template?: WireTemplate;
}

export interface WireTemplate {
  metrics: WireMetric[];
  ref?: string;
  isDefinition?: boolean;
}

export interface Payload {
  metrics: WireMetric[];
  seq?: number;
  uuid?: string;
  body?: Uint8Array;
}
