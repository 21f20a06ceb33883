import * as z from 'zod';
import { DNS_NAME_PATTERN } from './names.ts';
import { duration, timestamp } from './schema.ts';

const POOL_STATES = ['Standby', 'Waking', 'Active', 'Parking', 'WakeFailed'] as const;
export type PoolState = (typeof POOL_STATES)[number];

const operation = z.string().min(1).max(63);
const strings = z.record(z.string(), z.string());

export const memberSpec = z.object({
  pinned: z.boolean().default(false).describe('It is kept awake, and counts towards the size of its pool.'),
  power: z
    .object({
      peripheral: z
        .string()
        .max(253)
        .regex(DNS_NAME_PATTERN)
        .describe('A Peripheral of another device in its namespace, such as a relay.'),
      wake: operation.describe('The operation that switches it on. It must be safe to repeat.'),
      park: operation.optional().describe('The operation that switches it off; likewise.'),
      parkDelay: duration.default('30s').describe('How long it has to shut down before that.'),
    })
    .optional(),
});

const placement = z.object({
  name: z.string(),
  state: z.enum(POOL_STATES),
  since: timestamp,
  turn: z.int().describe('Rises with each change of state.'),
  reason: z.string().optional(),
  message: z.string().optional().describe('What its drain waits for.'),
  failure: z.string().optional().describe('Why its wake failed.'),
});

const parkedNode = z.object({
  labels: strings.optional(),
  annotations: strings.optional(),
  taints: z.array(z.object({ key: z.string(), value: z.string().optional(), effect: z.string() })).optional(),
  unschedulable: z.boolean().optional(),
});

/** The fields of an EdgeDevice's status that are about its pool. */
export const memberStatus = {
  pool: placement.optional(),
  parkedNode: parkedNode
    .optional()
    .describe('What was on its Node when it was parked, kept for the next one.'),
  power: z
    .object({ state: z.enum(['On', 'Off', 'Unknown']), message: z.string().optional() })
    .optional()
    .describe('What spec.pool.power last did.'),
  commandFailure: z
    .object({ turn: z.int(), message: z.string() })
    .optional()
    .describe("How its owner's park or wake command failed, and in which turn."),
  machine: z
    .object({ labels: strings, capacity: strings, allocatable: strings })
    .optional()
    .describe("What it reported for its Node, kept for its pool's template while it has none."),
};

export type ParkedNode = z.output<typeof parkedNode>;
export type Placement = z.output<typeof placement>;

interface Placed {
  spec: { pool?: z.output<typeof memberSpec> };
  status?: { pool?: Placement };
}

export function isParkedState(state: PoolState | undefined): boolean {
  return state === 'Standby' || state === 'WakeFailed';
}

/** Whether its pool has taken its Node away. */
export function isParked({ status }: Placed): boolean {
  return isParkedState(status?.pool?.state);
}

export function isPinned({ spec }: Placed): boolean {
  return spec.pool?.pinned ?? false;
}
