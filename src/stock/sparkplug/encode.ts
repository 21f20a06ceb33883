import protobuf, { type Writer } from 'protobufjs/minimal.js';
import { METRIC, PAYLOAD, TEMPLATE, type WireMetric } from './schema.ts';

function writeMetric(writer: Writer, metric: WireMetric): void {
  const { name, alias, datatype, int, long, float, double, boolean, string, template } = metric;
  writer.fork();
  if (name !== undefined) writer.uint32(METRIC.name).string(name);
  if (alias !== undefined) writer.uint32(METRIC.alias).uint64(String(alias));
  if (datatype !== undefined) writer.uint32(METRIC.datatype).uint32(datatype);
  // Of two, a strict reader keeps the last.
  if (long !== undefined) writer.uint32(METRIC.long).uint64(String(long));
  if (int !== undefined) writer.uint32(METRIC.int).uint32(int);
  if (float !== undefined) writer.uint32(METRIC.float).float(float);
  if (double !== undefined) writer.uint32(METRIC.double).double(double);
  if (boolean !== undefined) writer.uint32(METRIC.boolean).bool(boolean);
  if (string !== undefined) writer.uint32(METRIC.string).string(string);
  if (template) {
    writer.uint32(METRIC.template).fork();
    for (const member of template.metrics) writeMetric(writer.uint32(TEMPLATE.metrics), member);
    // [payloads-template-instance-ref] [payloads-template-instance-is-definition]
    if (template.ref !== undefined) writer.uint32(TEMPLATE.ref).string(template.ref);
    writer.uint32(TEMPLATE.isDefinition).bool(false).ldelim();
  }
  writer.ldelim();
}

/** It has a time and no `seq`: [payloads-ncmd-timestamp] [payloads-ncmd-seq], and the same for a DCMD. */
export function encodeCommand(metric: WireMetric): Uint8Array {
  const writer = protobuf.Writer.create().uint32(PAYLOAD.timestamp).uint64(Date.now());
  writeMetric(writer.uint32(PAYLOAD.metrics), metric);
  return writer.finish();
}
