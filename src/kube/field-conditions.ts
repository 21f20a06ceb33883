import { GROUP } from '../resources/names.ts';
import { conditionOf } from './conditions.ts';
import type { Pod } from './objects.ts';

/** Conditions of a pod. */
export const FIELDS_IGNORED = `${GROUP}/FieldsIgnored`;
export const LIMITS_NOT_ENFORCED = `${GROUP}/LimitsNotEnforced`;
/** A condition of an EdgeDevice. */
export const LIMITS_ENFORCED = 'LimitsEnforced';

const BEFORE_FIELDS = 'these have no effect on this device: ';
const BEFORE_FIX = '. To fix: ';

function messageOf({ status }: Pod, type: string): string | undefined {
  const condition = conditionOf(status.conditions, type);
  return condition?.status === 'True' ? condition.message : undefined;
}

export function ignoredMessage(fields: string[]): string {
  return fields.length > 0 ? BEFORE_FIELDS + fields.join(', ') : '';
}

export function storedIgnoredFields(pod: Pod): string[] {
  return messageOf(pod, FIELDS_IGNORED)?.slice(BEFORE_FIELDS.length).split(', ') ?? [];
}

export function unenforcedLimitsOf(pod: Pod): string | undefined {
  return messageOf(pod, LIMITS_NOT_ENFORCED);
}

export function limitsMessage({ problem, action }: { problem: string; action: string }): string {
  return problem + BEFORE_FIX + action;
}

export function splitLimitsMessage(message: string): { problem: string; action: string } {
  const [problem = '', action = ''] = message.split(BEFORE_FIX);
  return { problem, action };
}
