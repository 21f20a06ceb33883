import { decodeBody, wire } from '../../../protocol/envelope.ts';
import { MAX_MESSAGE_LENGTH, MAX_VALUE_LENGTH, valueProblem } from '../../../protocol/readings.ts';
import { abridged, printable } from '../../../protocol/text.ts';
import { MAX_DISCOVERED } from '../../../protocol/vocabulary.ts';
import type { PeripheralNews, PeripheralReport } from '../../../session/peripherals.ts';

const { State } = wire.PeripheralStatusMsg;
const MAX = { peripherals: 256, values: 64, nameLength: 63 };
const STATES: Record<number, PeripheralReport['state']> = {
  [State.CREATED]: 'Created',
  [State.CONNECTED]: 'Connected',
  [State.ERRORED]: 'Errored',
  [State.REMOVED]: 'Removed',
};

const marked = (text: string, maxLength: number): string => printable(abridged(text, maxLength), maxLength);

function reportOf({
  name,
  state,
  message,
  properties,
  revision,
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
    ...(named.length < entries.length && {
      problem: `the name of a property is over the limit of ${MAX.nameLength} characters`,
    }),
    revision,
  };
}

export function decodePeripheralStatus(body: Uint8Array): PeripheralNews {
  return { reports: [reportOf(decodeBody(wire.PeripheralStatusMsg, body))], discovered: [] };
}

export function decodePeripheralList(body: Uint8Array): PeripheralNews {
  const { peripherals, discovered } = decodeBody(wire.PeripheralStatusListMsg, body);
  return {
    reports: peripherals.slice(0, MAX.peripherals).map(reportOf),
    // Each bound is one past its limit, so that what is over it is refused, and not taken in part.
    discovered: discovered.slice(0, MAX_DISCOVERED + 1).map(({ id, class: kind, connector }) => ({
      id: printable(id, 64),
      class: printable(kind, 64),
      method: printable(connector?.method ?? '', 64),
      target: printable(connector?.target ?? '', 1025),
    })),
  };
}
