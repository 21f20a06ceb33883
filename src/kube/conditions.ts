import { timestamp } from './objects.ts';

export type Truth = 'True' | 'False' | 'Unknown';

export interface Condition {
  type: string;
  status: Truth;
  reason?: string;
  message?: string;
}

interface Stored {
  type: string;
  status: string;
  lastTransitionTime?: string;
}

export function truth(value: boolean): Truth {
  return value ? 'True' : 'False';
}

export function conditionOf<T extends { type: string }>(
  conditions: T[] | undefined,
  type: string,
): T | undefined {
  return conditions?.find((condition) => condition.type === type);
}

/** Adds the transition time, which moves only when the status differs from the stored one. */
export function withTransitionTime<T extends Condition>(
  condition: T,
  stored: Stored[] | undefined,
): T & { lastTransitionTime: string } {
  const earlier = conditionOf(stored, condition.type);
  const kept = earlier?.status === condition.status ? earlier.lastTransitionTime : undefined;
  return { ...condition, lastTransitionTime: kept ?? timestamp() };
}

/** The stored conditions in their order, with `ours` laid over them by type. */
export function mergeConditions<S extends Stored, T extends Condition>(
  stored: S[] | undefined,
  ours: T[],
): (S | (T & { lastTransitionTime: string }))[] {
  const all = [...(stored ?? []), ...ours.map((each) => withTransitionTime(each, stored))];
  return [...new Map(all.map((each) => [each.type, each])).values()];
}
