import { parseDuration } from '../../resources/duration.ts';
import { INTERVALS, type Peripheral } from '../../resources/peripheral.ts';
import type { PeripheralSpec } from '../../session/peripherals.ts';

type Interval = keyof typeof INTERVALS;

/** The API server refuses an interval that is out of range, but keeps one that it has stored. */
function inRange(spec: Peripheral['spec'], field: Interval): string {
  const { min, max } = INTERVALS[field];
  const ms = parseDuration(spec[field]);
  if (ms < parseDuration(min)) return min;
  return ms > parseDuration(max) ? max : spec[field];
}

const msOf = (spec: Peripheral['spec'], field: Interval): number =>
  Math.round(parseDuration(inRange(spec, field)));

/** Names an interval that is not used as it stands, if there is one. */
export function intervalNotice(spec: Peripheral['spec']): string | undefined {
  const field = (Object.keys(INTERVALS) as Interval[]).find((each) => inRange(spec, each) !== spec[each]);
  return field && `${field} is past its limit of ${inRange(spec, field)}, which is used in its place`;
}

export function reportIntervalMs({ spec }: Peripheral): number {
  return msOf(spec, 'reportInterval');
}

export function deviceSpecOf(peripheral: Peripheral): PeripheralSpec {
  const { type, connector, operations, properties, metrics } = peripheral.spec;
  return {
    name: peripheral.metadata.name,
    type,
    connector,
    operations,
    properties,
    metrics,
    sampleMs: msOf(peripheral.spec, 'sampleInterval'),
    reportMs: reportIntervalMs(peripheral),
    timeoutMs: msOf(peripheral.spec, 'timeout'),
  };
}
