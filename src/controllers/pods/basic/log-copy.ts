import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import * as z from 'zod';

/** More than a parcel can hold. */
const MAX_PARCEL_BYTES = 64 * 1024 * 1024;

const count = z.number().int().nonnegative();
/** A device can push it past the safe integers, which must not spoil a parcel with others' logs. */
const ofEnvelopes = z.number().nonnegative();
/** It becomes part of a file's name. */
const name = z.string().regex(/^[a-z0-9-]+$/);

/** `run` is the container's restart count. */
export const runIdSchema = z.object({ podUid: name, container: name, run: count });

const outcomeSchema = z.object({
  exitCode: z.number().int(),
  reason: z.string(),
  message: z.string().optional(),
});

/** How far a copy of a run's log has come, and so where another gateway goes on. */
export const bookmarkSchema = z.object({
  version: z.literal(1),
  /** All the bytes so far, also those that this copy lacks. */
  written: count,
  /** This copy was fixed from a tail, which began after that many of them. */
  mendedAt: count.default(0),
  /** What `written` was when the cluster last got the tail. */
  saved: count.default(0),
  notedAt: z.number().default(0),
  /** The stream that was followed last, its next envelope and its end. */
  sid: count.default(0),
  nextSeq: ofEnvelopes.default(0),
  outcome: outcomeSchema.optional(),
  /** A stream whose command surely did not run, and never will. */
  notRunSid: count.optional(),
  /** The stream was given up as planned: while the next gateway already listened, or before it did. */
  handover: z.enum(['overlap', 'gap']).optional(),
  /** The stream of the script that has paused the job for that. */
  pauseSid: count.optional(),
  /** It comes from a tail, and its writer may have had more. */
  mayBeBehind: z.boolean().optional(),
  /** The run is over. */
  isFinal: z.boolean().optional(),
});

/** Output of unknown size that the gateway never had. It counts as one byte of `written`. */
const tailGapSchema = z.object({
  cause: z.enum(['link', 'gateway']),
  endsLine: z.boolean(),
  messages: ofEnvelopes,
});

const copySchema = z.object({
  id: runIdSchema,
  bookmark: bookmarkSchema,
  /** The whole log: each of its files in base64, by what follows the log's name in the file's. */
  files: z.record(z.string().regex(/^(\.[a-z0-9]+)*$/), z.string()).optional(),
  /** Or only its last bytes, in base64, with the times at which they came, and the gaps among them. */
  tail: z.array(z.tuple([z.number().min(1).max(8e15), z.union([z.string(), tailGapSchema])])).optional(),
});

const parcelSchema = z.object({ version: z.literal(1), copies: z.array(copySchema) });

export type RunId = z.infer<typeof runIdSchema>;
export type Outcome = z.infer<typeof outcomeSchema>;
export type Bookmark = z.infer<typeof bookmarkSchema>;
export type TailGap = z.infer<typeof tailGapSchema>;
export type LogCopy = z.infer<typeof copySchema>;

export function keyOfRun({ podUid, container, run }: RunId): string {
  return `${podUid}/${container}.${run}`;
}

export function bookmarkAt(written: number): Bookmark {
  return bookmarkSchema.parse({ version: 1, written });
}

export function hasMoreOutput(a: Bookmark, b: Bookmark): boolean {
  return (a.written - b.written || b.mendedAt - a.mendedAt) > 0;
}

/** Of two with the same output. Clocks come last, as they are different gateways'. */
export function isLater(a: Bookmark, b: Bookmark): boolean {
  const rank = ({ isFinal, sid, outcome, nextSeq, notedAt }: Bookmark): number[] => [
    Number(isFinal ?? false),
    sid,
    Number(outcome !== undefined),
    nextSeq,
    notedAt,
  ];
  const other = rank(b);
  return (
    (rank(a)
      .map((each, index) => each - (other[index] ?? 0))
      .find(Boolean) ?? 0) > 0
  );
}

/** A parcel is what goes to another replica, or into the cluster. */
export function packParcel(copies: LogCopy[]): Promise<Buffer> {
  return promisify(gzip)(JSON.stringify({ version: 1, copies }), { level: 1 });
}

export async function unpackParcel(parcel: Buffer): Promise<LogCopy[]> {
  const json = await promisify(gunzip)(parcel, { maxOutputLength: MAX_PARCEL_BYTES });
  return parcelSchema.parse(JSON.parse(json.toString())).copies;
}
