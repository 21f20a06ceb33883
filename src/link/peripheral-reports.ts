import { decodeBody, wire } from '../protocol/envelope.ts';
import { printable } from '../protocol/text.ts';
import { MOST_DISCOVERED } from '../protocol/vocabulary.ts';

const { State } = wire.PeripheralStatusMsg;
const MOST = { peripherals: 256, values: 64, valueLength: 1024 };
const STATES: Record<number, PeripheralReport['state']> = {
  [State.CREATED]: 'Created',
  [State.CONNECTED]: 'Connected',
  [State.ERRORED]: 'Errored',
  [State.REMOVED]: 'Removed',
};

/** A PeripheralStatusMsg, with its text made printable. */
export interface PeripheralReport {
  name: string;
  state: 'Unknown' | 'Created' | 'Connected' | 'Errored' | 'Removed';
  message: string;
  values: [name: string, value: string][];
  revision: number;
}

export interface Discovered {
  id: string;
  class: string;
  method: string;
  target: string;
}

export interface PeripheralNews {
  reports: PeripheralReport[];
  discovered: Discovered[];
}

function reportOf({
  name,
  state,
  message,
  properties,
  revision,
}: wire.PeripheralStatusMsg): PeripheralReport {
  const values = Object.entries(properties)
    .slice(0, MOST.values)
    .map(([key, value]): [string, string] => [printable(key, 63), printable(value, MOST.valueLength)]);
  const unstated = values.length > 0 ? 'Connected' : 'Unknown';
  return {
    name: printable(name, 253),
    state: STATES[state] ?? unstated,
    message: printable(message, 512),
    values,
    revision,
  };
}

export function decodePeripheralStatus(body: Uint8Array): PeripheralNews {
  return { reports: [reportOf(decodeBody(wire.PeripheralStatusMsg, body))], discovered: [] };
}

export function decodePeripheralList(body: Uint8Array): PeripheralNews {
  const { peripherals, discovered } = decodeBody(wire.PeripheralStatusListMsg, body);
  return {
    reports: peripherals.slice(0, MOST.peripherals).map(reportOf),
    discovered: discovered.slice(0, MOST_DISCOVERED).map(({ id, class: kind, connector }) => ({
      id: printable(id, 64),
      class: printable(kind, 64),
      method: printable(connector?.method ?? '', 63),
      target: printable(connector?.target ?? '', 1024),
    })),
  };
}
