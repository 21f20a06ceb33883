import { decodeBody, toNumber, wire } from '../../../protocol/envelope.ts';
import type { Consumption, UsageReport } from '../../../session/metrics.ts';

const MAX_CONTAINERS = 4096;

const kibibytes = (count: Parameters<typeof toNumber>[0]): number =>
  Math.min(toNumber(count) * 1024, Number.MAX_SAFE_INTEGER);

function consumption({ cpuMs, memoryKib }: wire.UsageMsg.Container.$Properties): Consumption {
  return {
    cpuSeconds: Math.min(toNumber(cpuMs), Number.MAX_SAFE_INTEGER) / 1000,
    memoryBytes: kibibytes(memoryKib),
  };
}

export function decodeUsageReport(body: Uint8Array): UsageReport {
  const message = decodeBody(wire.UsageMsg, body);
  return {
    ...consumption(message),
    diskAvailableBytes: kibibytes(message.diskAvailableKib),
    uptimeSeconds: message.uptimeSeconds,
    containers: new Map(
      message.containers.slice(0, MAX_CONTAINERS).map((each) => [each.key ?? 0, consumption(each)]),
    ),
  };
}
