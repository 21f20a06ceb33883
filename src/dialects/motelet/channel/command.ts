import { CmdKind } from '../../../protocol/envelope.ts';
import type { SharedBytes } from './shared-bytes.ts';

export interface Command {
  kind: CmdKind;
  payload?: Uint8Array | SharedBytes;
  credit?: number;
  /** A person waits for it, and may repeat it after an error. */
  isInteractive?: boolean;
  /** Nobody gains by an error, so it waits for as long as the link is only stalled. */
  outlastsStall?: boolean;
  /** Takes it back, unless it has left. */
  signal?: AbortSignal;
}

const ACTING = [
  CmdKind.EXEC,
  CmdKind.PERIPHERAL_OPERATE,
  CmdKind.PERIPHERAL_ENSURE,
  CmdKind.POD_START,
  CmdKind.STANDBY,
];

/** Whether it sets something going on the device, so that it must not arrive late or twice. */
export function acts({ kind }: Command): boolean {
  return ACTING.includes(kind);
}
