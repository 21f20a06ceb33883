import { MAX_MESSAGE_LENGTH } from '../../protocol/readings.ts';
import { abridged } from '../../protocol/text.ts';
import { MAX_PROPERTIES } from '../../resources/peripheral.ts';
import type { PeripheralReport } from '../../session/peripherals.ts';

/** The latest that a device has said of one peripheral. */
export interface Reported {
  state: PeripheralReport['state'];
  message: string;
  values: Map<string, string>;
  /** Why the latest value of a property was refused, by its name. */
  refused: Map<string, string>;
}

const TOO_MANY = `it reports more than the limit of ${MAX_PROPERTIES} properties`;

/** What is known once the report is in. A value that was refused keeps the peripheral Errored until a good one comes. */
export function withReport(
  earlier: Reported | undefined,
  report: PeripheralReport,
  declared: { name: string }[],
): Reported {
  const values = earlier?.values ?? new Map<string, string>();
  const refused = earlier?.refused ?? new Map<string, string>();
  let excess = report.problem;
  for (const { name, value, problem } of report.values) {
    const isKnown = values.has(name) || refused.has(name) || declared.some((each) => each.name === name);
    if (!isKnown && values.size + refused.size >= MAX_PROPERTIES) excess ??= TOO_MANY;
    else if (problem) refused.set(name, `${name}: ${problem}`);
    else {
      refused.delete(name);
      values.set(name, value);
    }
  }
  const problem = [...refused.values()][0] ?? excess;
  return problem && report.state !== 'Errored'
    ? { state: 'Errored', message: abridged(problem, MAX_MESSAGE_LENGTH), values, refused }
    : { state: report.state, message: report.message, values, refused };
}
