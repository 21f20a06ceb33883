import { MsgKind, NO_BYTES, type Envelope } from '../../../protocol/envelope.ts';
import type { JobEnd, JobMessage } from '../../../session/jobs.ts';
import { decodeError } from '../channel/errors.ts';
import { exitCodeOf } from './exit-code.ts';

/** What keeping an envelope takes, beyond its payload. */
const ENVELOPE_BYTES = 256;

export class JobEnvelope implements JobMessage {
  readonly envelope: Envelope;

  constructor(envelope: Envelope) {
    this.envelope = envelope;
  }

  /** One that may be kept: a decoded payload would keep its whole packet alive. */
  static copyOf(envelope: Envelope): JobEnvelope {
    return new JobEnvelope({ ...envelope, payload: Buffer.from(envelope.payload) });
  }

  get seq(): number {
    return this.envelope.seq;
  }

  get output(): Uint8Array {
    const { kind, payload } = this.envelope;
    return kind === MsgKind.DATA || kind === MsgKind.STDERR ? payload : NO_BYTES;
  }

  get size(): number {
    return this.envelope.payload.length + ENVELOPE_BYTES;
  }

  get isLast(): boolean {
    return this.envelope.complete;
  }

  end(hadStarted: boolean): JobEnd {
    if (this.envelope.kind !== MsgKind.ERROR) return { kind: 'exited', exitCode: 0 };
    const error = decodeError(this.envelope.payload);
    if (error.kind === 'Expired' && !hadStarted) return { kind: 'expired', message: error.message };
    const exitCode = exitCodeOf(error, hadStarted);
    return exitCode === undefined ? { kind: 'failed', message: error.message } : { kind: 'exited', exitCode };
  }
}

/** None for a message of another dialect, as after a device has changed its firmware. */
export function envelopesIn(messages: JobMessage[]): Envelope[] {
  return messages.filter((message) => message instanceof JobEnvelope).map(({ envelope }) => envelope);
}
