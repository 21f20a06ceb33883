import * as z from 'zod';
import { condition, timestamp, type CustomResource, type ResourceDefinition } from './schema.ts';

/** Loose, so that a wrong offer can be stored and refused with its cause. */
const amounts = z.record(z.string(), z.string());

const platform = z.object({
  architecture: z.string(),
  resources: amounts.default({}).describe('For all guests together.'),
  largestPod: amounts.default({}).describe('What fits on one device.'),
  images: z.array(z.string()).default([]).describe('Already on some of the devices.'),
});

const offer = z.object({
  received: timestamp,
  validSeconds: z.int().describe('It expires so long after it was received.'),
  platforms: z.array(platform).default([]),
  prices: amounts.default({}).describe('For an hour of a core, of a GiB, or of one of anything else.'),
  withdrawn: z.boolean().default(false),
  unreadable: z.string().optional().describe('Why it could not be decoded.'),
});

const spec = z.object({
  decision: z
    .enum(['Accept', 'Refuse'])
    .optional()
    .describe("Yours, which overrules the gateway's maximum and price cap."),
  offer: offer.describe('As the peer of the same name last sent it. The gateway writes it.'),
});

const status = z.object({
  observedGeneration: z.int().optional(),
  phase: z.string().optional().describe('Accepted, Pending, Refused, Expired or Withdrawn.'),
  acceptedPrices: amounts
    .optional()
    .describe('While the prices stay within these, a lowered cap does not apply.'),
  nodes: z
    .array(z.object({ architecture: z.string(), device: z.string() }))
    .optional()
    .describe('The EdgeDevices that stand for its architectures, and so its Nodes.'),
  conditions: z.array(condition).optional(),
});

export type Advertisement = CustomResource<z.output<typeof spec>, z.output<typeof status>>;
export type AdvertisementStatus = z.output<typeof status>;
export type Offer = z.output<typeof offer>;
export type Platform = z.output<typeof platform>;

/** The fields of an EdgeDevice's spec that are about borrowing. */
export const borrowingSpec = {
  peer: z
    .boolean()
    .optional()
    .describe('It is another cluster that offers capacity, and has no Node of its own.'),
  borrowed: z
    .object({
      advertisement: z.string().max(63),
      architecture: z.string().max(63),
      resources: amounts.meta({ maxProperties: 64 }),
      images: z.array(z.string().max(512)).max(64).default([]),
      drainingSince: timestamp.optional(),
    })
    .optional()
    .describe('It stands for one architecture of an accepted offer. The gateway writes all of its spec.'),
};

/** A machine of this fleet: neither a peer, nor what a peer has lent. */
export function isOwnDevice({
  spec: { peer, borrowed },
}: {
  spec: { peer?: boolean; borrowed?: object };
}): boolean {
  return !peer && !borrowed;
}

export const advertisementDefinition: ResourceDefinition = {
  kind: 'Advertisement',
  plural: 'advertisements',
  shortNames: ['adv', 'offer', 'offers'],
  description: "Another cluster's offer of spare capacity, and what became of it.",
  spec,
  status,
  rules: [{ rule: 'self.metadata.name.size() <= 63', message: 'the name must be at most 63 characters' }],
  columns: [
    { name: 'Phase', type: 'string', jsonPath: '.status.phase' },
    { name: 'Reason', type: 'string', jsonPath: '.status.conditions[?(@.type=="Accepted")].reason' },
    { name: 'Offered', type: 'string', jsonPath: '.status.conditions[?(@.type=="Valid")].message' },
    { name: 'Received', type: 'date', jsonPath: '.spec.offer.received' },
    {
      name: 'Message',
      type: 'string',
      jsonPath: '.status.conditions[?(@.type=="Accepted")].message',
      priority: 1,
    },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
};
