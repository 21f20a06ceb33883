import type { EnrolmentRecord } from '../resources/enrolment-record.ts';

/** How long a deletion may be a slip, during which the device's services run on. */
const GRACE_MS = 7 * 86_400_000;

/** Whether the holder of this credential is not expected back, its EdgeDevice being gone. Without a record that is unknown. */
export function isRetired(record: EnrolmentRecord | undefined, credential: string): boolean {
  const { deleted, device } = record?.spec ?? {};
  if (!deleted || !device) return false;
  const isMeant = device.own?.isRetiring === true || device.revoked.includes(credential);
  return isMeant || Date.now() >= Date.parse(deleted) + GRACE_MS;
}
