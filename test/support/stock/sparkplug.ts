// A Sparkplug edge node for unit tests. It encodes by reflection, and so shares no code with the dialect.
import protobuf from 'protobufjs';
import { sparkplug } from '../../../src/stock/sparkplug/dialect.ts';
import type { Context } from '../suite.ts';
import { virtualTime } from '../virtual-time.ts';
import { Site } from './site.ts';

const SCHEMA = `
  syntax = "proto2";
  message Payload {
    optional uint64 timestamp = 1; repeated Metric metrics = 2; optional uint64 seq = 3;
    optional string uuid = 4; optional bytes body = 5;
  }
  message Metric {
    optional string name = 1; optional uint64 alias = 2; optional uint64 timestamp = 3; optional uint32 type = 4;
    optional bool historical = 5; optional bool transient = 6; optional bool isNull = 7; optional Properties properties = 9;
    optional uint32 int = 10; optional uint64 long = 11; optional float float = 12; optional double double = 13;
    optional bool boolean = 14; optional string string = 15; optional bytes bytes = 16; optional bytes dataSet = 17;
    optional Template template = 18;
  }
  message Template { repeated Metric metrics = 2; optional string ref = 4; optional bool isDefinition = 5; }
  message Properties { repeated string keys = 1; repeated Property values = 2; }
  message Property {
    optional uint32 type = 1; optional uint32 int = 3; optional float float = 5; optional double double = 6;
    optional bool boolean = 7; optional string string = 8;
  }`;
const Payload = protobuf.parse(SCHEMA).root.lookupType('Payload');

const TYPE_NAMES = `Unknown Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float Double Boolean String DateTime Text UUID
  DataSet Bytes File Template PropertySet PropertySetList Int8Array Int16Array Int32Array Int64Array UInt8Array UInt16Array
  UInt32Array UInt64Array FloatArray DoubleArray BooleanArray StringArray DateTimeArray`;
export const TYPE: any = Object.fromEntries(TYPE_NAMES.split(/\s+/).map((name, at) => [name, at]));

export const encode = (payload: object) => Buffer.from(Payload.encode(Payload.fromObject(payload)).finish());
export const decode = (bytes: Uint8Array): any => Payload.toObject(Payload.decode(bytes), { longs: String });
export const properties = (all: object) => ({ keys: Object.keys(all), values: Object.values(all) });
export const control = (name: string, alias?: number) => ({
  name,
  alias,
  type: TYPE.Boolean,
  boolean: false,
});
export const int32 = (name: string, int: number, alias?: number) => ({ name, alias, type: TYPE.Int32, int });

export class TestNode {
  seq = 0;
  bdSeq = 0;
  controls: object[] = [control('Node Control/Rebirth'), control('Node Control/Reboot')];
  readonly #site: Site;
  readonly #group: string;
  readonly #name: string;

  constructor(site: Site, group = 'Plant', name = 'Line1') {
    this.#site = site;
    this.#group = group;
    this.#name = name;
  }

  topic(type: string, device?: string) {
    return ['spBv1.0', this.#group, type, this.#name, ...(device ? [device] : [])].join('/');
  }

  get will() {
    return { topic: this.topic('NDEATH'), payload: encode({ metrics: [this.#bdSeq()] }) };
  }

  connect() {
    this.#site.join(this.will);
    this.subscribe();
  }

  subscribe() {
    for (const type of ['NCMD', 'DCMD']) this.#site.subscribe(`${this.topic(type)}/#`);
  }

  birth(metrics: object[] = [], seq = 0) {
    this.seq = seq;
    this.publish('NBIRTH', undefined, [this.#bdSeq(), ...this.controls, ...metrics]);
  }

  die() {
    this.#site.publish(this.will.topic, this.will.payload);
  }

  publish(type: string, device?: string, metrics: object[] = []) {
    this.#site.publish(this.topic(type, device), encode({ timestamp: 1, metrics, seq: this.seq }));
    this.seq = (this.seq + 1) % 256;
  }

  /** The metrics of the commands that the host has sent it. */
  commands(type: string, device?: string) {
    const sent = this.#site.sent.filter(({ topic }) => topic === this.topic(type, device));
    return sent.flatMap(({ payload }) => decode(payload).metrics);
  }

  get rebirths() {
    return this.commands('NCMD').filter(({ name }) => name === 'Node Control/Rebirth').length;
  }

  #bdSeq() {
    return { name: 'bdSeq', type: TYPE.Int64, long: this.bdSeq };
  }
}

/** The node Plant/Line1, which is connected, in virtual time. With metrics it is born, and so is its device Oven. */
export function plant(context: Context, metrics?: object[], { isShared = false } = {}) {
  const time = virtualTime(context);
  const site = new Site([sparkplug], { isShared });
  context.defer(() => site.host.close('the test has ended'));
  const node = new TestNode(site);
  const ovenName = isShared ? 'plant-line1-oven' : 'line1-oven';
  const births = () => {
    node.birth();
    node.publish('DBIRTH', 'Oven', metrics);
  };
  node.connect();
  if (metrics) births();
  return {
    time,
    site,
    node,
    births,
    line: () => site.target(isShared ? 'plant-line1' : 'line1'),
    oven: () => site.target(ovenName),
    values: () => site.values(ovenName),
    data: (...changed: object[]) => node.publish('DDATA', 'Oven', changed),
  };
}
