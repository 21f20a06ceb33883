import * as z from 'zod';
import { INTERNAL_GROUP, timestamp, type CustomResource } from './schema.ts';

export const ENROLMENT_RECORD_TYPE = { apiVersion: `${INTERNAL_GROUP}/v1alpha1`, kind: 'EnrolmentRecord' };

/** Each is `key:<fingerprint>` or `password:<hash>`. */
const credentials = z.array(z.string());

const effects = z.object({
  install: z
    .object({
      attempt: z.int(),
      state: z.string(),
      reason: z.string().optional(),
      message: z.string().optional(),
    })
    .optional(),
  isParked: z.boolean().optional(),
  isRetiring: z.boolean().optional(),
  fields: (z.unknown() as z.ZodType<object>)
    .meta({ type: 'object', 'x-kubernetes-preserve-unknown-fields': true })
    .optional()
    .describe('What enrolment gave the EdgeDevice, and no manifest has.'),
});

const device = z.object({
  deviceUid: z.string().describe('Of the EdgeDevice that last had this name.'),
  accepted: credentials.describe('What lets it in, the oldest first.'),
  listed: credentials.describe('What spec.auth last had.'),
  granted: credentials.describe('Accepted by a command, though spec.auth may lack them.'),
  former: credentials.describe('What let it in before, and does so again once it is approved.'),
  revoked: credentials.describe('Never accepted again, the oldest first.'),
  isWaiting: z.boolean().optional().describe('A device has dialled with one of the former.'),
  isMarked: z.boolean().optional().describe('spec.auth had `revoked`.'),
  isHeld: z.boolean().optional().describe('The spec had `awaitingApproval`.'),
  isBarred: z.boolean().optional().describe('A login at an external broker does not let it in.'),
  certifiedSince: timestamp
    .optional()
    .describe('Earlier certificates were revoked before there was a record.'),
  own: effects.optional(),
  inherited: effects.optional().describe('From an earlier EdgeDevice of this name, for the same hardware.'),
});

export const enrolmentRecordSpec = z.object({
  version: z.int(),
  deleted: timestamp.optional().describe('Since when its EdgeDevice or JoinToken is gone.'),
  device: device.optional(),
  token: z.object({ used: z.int() }).optional(),
});

export type DeviceRecord = z.output<typeof device>;
export type EnrolmentRecord = CustomResource<z.output<typeof enrolmentRecordSpec>, never>;

export const ENROLMENT_RECORD_DESCRIPTION =
  'What the gateway remembers of an EdgeDevice or a JoinToken, so that neither an apply nor a deletion undoes it.';

/** In an EdgeDevice's status, where its record adds to its spec. */
export const authStatus = z.object({
  accepted: credentials.describe('The keys and password hashes that let it in, the oldest first.'),
  revoked: credentials.describe('Those of spec.auth that were revoked, and let nobody in.'),
  barred: z
    .boolean()
    .optional()
    .describe('It was revoked or replaced, so an external broker cannot let it in.'),
  approval: z
    .string()
    .optional()
    .describe(
      'Needed, if approval would bring back the credentials that it had; Waiting, once one has dialled.',
    ),
});
export type AuthStatus = z.output<typeof authStatus>;
