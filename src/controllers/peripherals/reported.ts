import { MAX_MESSAGE_LENGTH } from '../../protocol/readings.ts';
import { abridged } from '../../protocol/text.ts';
import { MAX_PROPERTIES } from '../../resources/peripheral.ts';
import type { PeripheralReport } from '../../session/peripherals.ts';

/** The latest that a device has said of one peripheral. */
export interface Reported {
  state: PeripheralReport['state'];
  message: string;
  values: Map<string, string>;
  /** The properties of which it has said that it has no value. */
  unknown?: Set<string>;
  /** Why the latest value of a property was refused, by its name. */
  refused: Map<string, string>;
}

const TOO_MANY = `it reports more than the limit of ${MAX_PROPERTIES} properties`;

type Declared = { name: string }[];

function takeUnknown(known: Reported, names: string[], declared: Declared): void {
  for (const name of names) {
    if (!known.values.delete(name) && !declared.some((each) => each.name === name)) continue;
    known.refused.delete(name);
    (known.unknown ??= new Set()).add(name);
  }
}

/** Returns whether there was room for them all. */
function takeValues(
  { values, unknown, refused }: Reported,
  news: PeripheralReport['values'],
  declared: Declared,
): boolean {
  let hasRoom = true;
  for (const { name, value, problem } of news) {
    const isKnown = values.has(name) || refused.has(name) || declared.some((each) => each.name === name);
    if (!isKnown && values.size + refused.size + (unknown?.size ?? 0) >= MAX_PROPERTIES) hasRoom = false;
    else if (problem) refused.set(name, `${name}: ${problem}`);
    else {
      refused.delete(name);
      unknown?.delete(name);
      values.set(name, value);
    }
  }
  return hasRoom;
}

/** What is known once the report is in. A value that was refused keeps the peripheral Errored until a good one comes. */
export function withReport(
  earlier: Reported | undefined,
  report: PeripheralReport,
  declared: Declared,
): Reported {
  const { state, message } = report;
  const known: Reported = { ...(earlier ?? { values: new Map(), refused: new Map() }), state, message };
  takeUnknown(known, report.unknown ?? [], declared);
  const excess = takeValues(known, report.values, declared) ? undefined : TOO_MANY;
  const problem = [...known.refused.values()][0] ?? report.problem ?? excess;
  return problem && state !== 'Errored'
    ? { ...known, state: 'Errored', message: abridged(problem, MAX_MESSAGE_LENGTH) }
    : known;
}
