import { mergeConditions, truth, type Condition } from '../../kube/conditions.ts';
import { timestamp } from '../../kube/objects.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import { hasMoved, isAlike } from '../../protocol/readings.ts';
import type { Peripheral, PeripheralStatus } from '../../resources/peripheral.ts';
import { intervalNotice } from './device-spec.ts';
import type { Reported } from './reported.ts';

type Values = NonNullable<PeripheralStatus['properties']>;

const READINGS_LENGTH = 60;

/** While its device is only briefly away, asleep, or yet to report to this gateway, what the cluster shows stands. */
export function stateOf(
  { spec, status }: Peripheral,
  virtual: VirtualNode | undefined,
  reported: Reported | undefined,
): { state: string; message: string | undefined } {
  if (!virtual) return { state: 'Pending', message: `there is no EdgeDevice "${spec.deviceName}"` };
  if (virtual.presence.state === 'unseen')
    return { state: 'Pending', message: 'its device has not connected yet' };
  if (!virtual.isPresent) return { state: 'Unknown', message: 'its device is offline' };
  if (reported) return { state: reported.state, message: reported.message || intervalNotice(spec) };
  return status?.state && status.state !== 'Pending'
    ? { state: status.state, message: status.message }
    : { state: 'Pending', message: 'it has not reached its device yet' };
}

function valuesOf({ spec, status }: Peripheral, reported: Reported | undefined): Values {
  const stored = new Map(status?.properties?.map((each) => [each.name, each]));
  const declared = new Map(spec.properties.map((each) => [each.name, each]));
  const names = new Set([...declared.keys(), ...(reported?.values ?? stored).keys()]);
  return [...names].flatMap((name) => {
    if (reported?.unknown?.has(name)) return [];
    const earlier = stored.get(name);
    const value = reported?.values.get(name);
    const { deadBand, desired, unit } = declared.get(name) ?? {};
    // Reaching the desired value is news, however small the step.
    const isNews =
      value !== undefined && hasMoved(value, earlier?.reported, isAlike(value, desired) ? 0 : deadBand);
    if (isNews) return { name, reported: value, unit, time: timestamp() };
    return earlier ? { ...earlier, unit } : [];
  });
}

/** As many whole values as fit: the start of a number is another number. */
function readingsOf(values: Values): string {
  const readings = values.slice(0, READINGS_LENGTH).map(({ name, reported }) => `${name}=${reported}`);
  const shown = readings.filter((_, at) => readings.slice(0, at + 1).join(' ').length <= READINGS_LENGTH);
  return (shown.length < readings.length ? [...shown, '...'] : shown).join(' ');
}

function applied({ spec }: Peripheral, values: Values): Required<Condition> {
  const behind = spec.properties.filter(
    ({ name, desired, deadBand }) =>
      desired !== undefined &&
      !isAlike(desired, values.find((each) => each.name === name)?.reported, deadBand),
  );
  const message =
    behind.length > 0
      ? `not at their desired values: ${behind.map(({ name }) => name).join(', ')}`
      : 'every desired value is reported';
  return {
    type: 'Applied',
    status: truth(behind.length === 0),
    reason: behind.length > 0 ? 'Differs' : 'AsDesired',
    message,
  };
}

export function peripheralStatus(
  peripheral: Peripheral,
  virtual: VirtualNode | undefined,
  reported: Reported | undefined,
): PeripheralStatus {
  const { state, message } = stateOf(peripheral, virtual, reported);
  const values = valuesOf(peripheral, reported);
  const connected = {
    type: 'Connected',
    status: truth(state === 'Connected'),
    reason: state,
    message: message ?? '',
  };
  return {
    observedGeneration: peripheral.metadata.generation,
    state,
    message,
    properties: values.length > 0 ? values : undefined,
    readings: readingsOf(values) || undefined,
    conditions: mergeConditions(peripheral.status?.conditions, [connected, applied(peripheral, values)]),
  };
}

/** Whether the change is more than values that move, and so should not wait for the report interval. */
export function isUrgent(status: PeripheralStatus, before: PeripheralStatus = {}): boolean {
  const gist = ({ observedGeneration, state, properties, conditions }: PeripheralStatus): string =>
    [observedGeneration, state, properties?.length, ...(conditions ?? []).map((each) => each.status)].join();
  return gist(status) !== gist(before);
}
