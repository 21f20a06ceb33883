import * as z from 'zod';
import { roleSpec } from './role-spec.ts';
import { DNS_NAME_PATTERN, GROUP } from './names.ts';
import {
  condition,
  labelValue,
  rule,
  timestamp,
  type CustomResource,
  type ResourceDefinition,
} from './schema.ts';

/** On an EdgeDevice: the token that it joined with, so that all of a leaked token's devices can be found. */
export const JOIN_TOKEN_LABEL = `${GROUP}/join-token`;

const spec = z
  .object({
    secretHash: z
      .string()
      .regex(/^sha256:[0-9a-f]{64}$/)
      .describe('The token itself is not stored.'),
    expires: timestamp,
    uses: z.int32().min(1).default(1).describe('How many devices may join with it.'),
    labels: z.record(z.string(), labelValue).default({}).describe('For the Nodes of the devices that join.'),
    device: roleSpec.optional().describe('For the spec of the devices that join.'),
    peer: z
      .boolean()
      .optional()
      .describe('It is for "motelet share", with which another cluster offers capacity.'),
    manualApproval: z.boolean().default(false).describe('Each device waits for "motelet device approve".'),
    replaces: z
      .string()
      .max(63)
      .regex(DNS_NAME_PATTERN)
      .optional()
      .describe('The EdgeDevice that the new hardware takes over. Its other credentials end.'),
  })
  .meta(rule('!has(self.replaces) || self.uses == 1', 'a token that replaces a device has one use'));

const status = z.object({
  observedGeneration: z.int().optional(),
  used: z.int().optional(),
  joining: z
    .array(z.object({ key: z.string(), device: z.string() }))
    .optional()
    .describe('Uses that are counted and not complete, so that a join that broke off costs no second one.'),
  conditions: z.array(condition).optional(),
});

export type JoinToken = CustomResource<z.output<typeof spec>, z.output<typeof status>>;
export type JoinTokenSpecInput = z.input<typeof spec>;

export const joinTokenDefinition: ResourceDefinition = {
  kind: 'JoinToken',
  plural: 'jointokens',
  shortNames: ['jt'],
  description: 'Lets devices enrol in its namespace. Deleting it does not affect those that have.',
  spec,
  status,
  rules: [{ rule: 'self.metadata.name.size() <= 63', message: 'the name must be at most 63 characters' }],
  columns: [
    { name: 'Used', type: 'integer', jsonPath: '.status.used' },
    { name: 'Uses', type: 'integer', jsonPath: '.spec.uses' },
    { name: 'Expires', type: 'string', jsonPath: '.spec.expires' },
    { name: 'Approval', type: 'boolean', jsonPath: '.spec.manualApproval' },
    { name: 'Replaces', type: 'string', jsonPath: '.spec.replaces' },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
};
