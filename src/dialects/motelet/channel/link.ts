import type { Cause } from '../../../formats/cause.ts';
import type { DeviceSession } from '../../../session/device-session.ts';
import type { Channel } from './channel.ts';
import type { Quirks } from './quirks.ts';

/** A session as its own facets see it: the channel, and what they share of the device. */
export interface Link extends Pick<DeviceSession, 'agent' | 'transport' | 'can' | 'refresh'> {
  readonly channel: Channel;
  readonly quirks: Quirks;
  /** From its full status: stands for the reports of all the pods that it has. */
  readonly podsDigest: string | undefined;
  /** It may answer nothing while it runs a command. */
  readonly mayBeScript: boolean;
  openStreams: number;
  /** Whether the device leaves numbering that stream's envelopes to us. Such numbers mean nothing to another gateway. */
  numbers(sid: number): boolean;
  /** For a stream or a job that has ended. */
  noteWork(): void;
  /** Tells the device that its connection is about to be closed, and why. */
  reject(cause: Cause): void;
}
