import { decodeBody, wire } from '../../../protocol/envelope.ts';
import { MAX_MESSAGE_LENGTH, MAX_VALUE_LENGTH, valueProblem } from '../../../protocol/readings.ts';
import { abridged, printable } from '../../../protocol/text.ts';
import { MAX_DISCOVERED, MAX_PERIPHERALS } from '../../../protocol/vocabulary.ts';
import { MAX_OPERATIONS, MAX_PROPERTIES } from '../../../resources/peripheral.ts';
import type { Discovered, PeripheralNews, PeripheralReport } from '../../../session/peripherals.ts';

const { State } = wire.PeripheralStatusMsg;
const MAX = { values: 2 * MAX_PROPERTIES, nameLength: 63, params: 32 };
const STATES: Record<number, PeripheralReport['state']> = {
  [State.CREATED]: 'Created',
  [State.CONNECTED]: 'Connected',
  [State.ERRORED]: 'Errored',
  [State.REMOVED]: 'Removed',
};

const marked = (text: string, maxLength: number): string => printable(abridged(text, maxLength), maxLength);
/** One past the limit, so that a name which is too long stays so. */
const nameOf = (text: string): string => printable(text, MAX.nameLength + 1);

function reportOf({
  name,
  state,
  message,
  properties,
  revision,
  unknown,
}: wire.PeripheralStatusMsg): PeripheralReport {
  const entries = Object.entries(properties);
  const named = entries.filter(([key]) => key.length <= MAX.nameLength);
  // More than a peripheral may have, so that the excess shows.
  const values = named.slice(0, MAX.values).flatMap(([key, value]) => {
    const name = printable(key, MAX.nameLength);
    const problem = valueProblem(value);
    return name ? { name, value: problem ? '' : printable(value, MAX_VALUE_LENGTH), problem } : [];
  });
  const unstated = values.length > 0 ? 'Connected' : 'Unknown';
  return {
    name: printable(name, 253),
    state: STATES[state] ?? unstated,
    message: marked(message, MAX_MESSAGE_LENGTH),
    values,
    ...(unknown.length > 0 && { unknown: unknown.slice(0, MAX.values).map(nameOf) }),
    ...(named.length < entries.length && {
      problem: `the name of a property is over the limit of ${MAX.nameLength} characters`,
    }),
    revision,
  };
}

export function decodePeripheralStatus(body: Uint8Array): PeripheralNews {
  return { reports: [reportOf(decodeBody(wire.PeripheralStatusMsg, body))], discovered: [] };
}

// Each bound below is one past its limit, so that what is over it is refused, and not taken in part.

function connectorOf(connector: wire.Connectivity.$Properties | null): Pick<Discovered, 'method' | 'target'> {
  return { method: nameOf(connector?.method ?? ''), target: printable(connector?.target ?? '', 1025) };
}

export function newsOfList({ peripherals, discovered }: wire.PeripheralStatusListMsg): PeripheralNews {
  return {
    reports: peripherals.slice(0, MAX_PERIPHERALS).map(reportOf),
    discovered: discovered.slice(0, MAX_DISCOVERED + 1).map(({ id, class: kind, connector }) => ({
      id: nameOf(id),
      class: nameOf(kind),
      ...connectorOf(connector),
    })),
  };
}

export function discoveredOf({ id, connector, description, properties, operations }: wire.Thing): Discovered {
  const params = Object.entries(connector?.params ?? {}).slice(0, MAX.params + 1);
  return {
    id: nameOf(id),
    class: '',
    ...connectorOf(connector),
    params: Object.fromEntries(params.map(([name, value]) => [nameOf(name), printable(value, 1025)])),
    description: printable(description, 200),
    properties: properties
      .slice(0, MAX_PROPERTIES + 1)
      .map(({ name, unit }) => ({ name: nameOf(name), unit: printable(unit, 32) || undefined })),
    operations: operations.slice(0, MAX_OPERATIONS + 1).map(nameOf),
  };
}
