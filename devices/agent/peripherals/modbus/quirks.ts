import type { Access, Connector } from '../driver-kit/driver.ts';

/** What a unit has shown of itself. It outlasts a connection, since a request that a unit dislikes may end that. */
export interface Quirks {
  /** Whether it takes function 22. Undefined until that has been tried. */
  hasMaskWrite?: boolean;
  /** The keys of ranges that it refuses even by themselves. They are joined to no other. */
  refused: Set<string>;
  /** The keys of ranges that it does not give together with those before them. */
  cuts: Set<string>;
  /** The keys of joined reads that it has answered. Silence after one of those is the line's fault. */
  answered: Set<string>;
  /** When the three sets were last emptied. */
  learningSince: number;
  /** The key of the joined read that last got no answer. */
  unanswered?: string;
  /** It answers single reads, and has twice not answered a joined one. */
  ignoresJoins?: boolean;
}

const MAX_UNITS = 1024;
/** A refusal may have had a passing cause, and costs little to meet again. */
const RELEARN_MS = 3_600_000;

/** For each agent, by connector, with the most recently opened last. */
const known = new WeakMap<Access, Map<string, Quirks>>();

export function quirksOf({ target, params }: Connector, access: Access): Quirks {
  const units = known.get(access) ?? new Map<string, Quirks>();
  const key = JSON.stringify([target, Object.entries(params).toSorted(([a], [b]) => (a < b ? -1 : 1))]);
  const quirks = units.get(key) ?? {
    refused: new Set(),
    cuts: new Set(),
    answered: new Set(),
    learningSince: performance.now(),
  };
  units.delete(key);
  known.set(access, units.set(key, quirks));
  if (units.size > MAX_UNITS) units.delete(units.keys().next().value as string);
  return quirks;
}

export function forgetOldRefusals(quirks: Quirks): void {
  if (performance.now() < quirks.learningSince + RELEARN_MS) return;
  quirks.refused.clear();
  quirks.cuts.clear();
  quirks.answered.clear();
  quirks.learningSince = performance.now();
}
