import { streamIds } from '../protocol/stream-ids.ts';

/** One sequence for the whole process, so that ids do not repeat across a device's sessions. */
export const nextStreamId = streamIds();
