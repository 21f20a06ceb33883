import { isDeviceError } from '../../dialects/motelet/errors.ts';
import type { Link } from '../../dialects/motelet/link.ts';
import { CmdKind, ErrorKind, MsgKind } from '../../protocol/envelope.ts';

/**
 * PERIPHERAL_ENSURE crashes an arhat that has extensions on. It names no agent, speaks protobuf, lists no peripheral,
 * and calls a delete without names an error. Ask only a device whose list is empty, to which that delete does nothing.
 * Rejects if there is no telling.
 */
export async function isArhat(link: Link): Promise<boolean> {
  if (link.agent ?? link.speaksJson) return false;
  try {
    await link.channel.call({ kind: CmdKind.PERIPHERAL_DELETE }, MsgKind.PERIPHERAL_STATUS_LIST, () => {});
    return false;
  } catch (error) {
    if (isDeviceError(error, ErrorKind.NOT_SUPPORTED) || isDeviceError(error, ErrorKind.NOT_FOUND))
      return false;
    if (isDeviceError(error, ErrorKind.COMMON)) return true;
    throw error;
  }
}
