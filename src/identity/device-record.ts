import { timestamp } from '../kube/objects.ts';
import { isMarkedRevoked, type EdgeDevice } from '../resources/edge-device.ts';
import type { AuthStatus, DeviceRecord } from '../resources/enrolment-record.ts';
import { listedBy, passwordHashesIn, pendingChangeOf, union, without } from './credentials.ts';

/** For one name. */
export const MAX_REVOKED = 256;
const MAX_UNLISTED = 16;

const isMarked = ({ spec }: EdgeDevice): boolean => spec.auth.revoked === true;

/** What its status shows: for one who cannot read the record, and after a restore from a backup. */
function recordInStatus(device: EdgeDevice): DeviceRecord {
  const listed = listedBy(device);
  const { accepted = listed, revoked = [], barred } = device.status?.auth ?? {};
  return {
    deviceUid: device.metadata.uid,
    accepted,
    listed,
    granted: without(accepted, listed),
    former: [],
    revoked,
    isMarked: isMarked(device) && accepted.length > 0,
    isBarred: barred,
  };
}

/** A new EdgeDevice of the name keeps the revocations, and has the rest only by approval. */
function succeeding(device: EdgeDevice, earlier: DeviceRecord | undefined): DeviceRecord {
  const shown = recordInStatus(device);
  if (!earlier)
    return { ...shown, certifiedSince: isMarkedRevoked(device) && !shown.isMarked ? timestamp() : undefined };
  const { own, inherited } = earlier;
  return {
    ...shown,
    former: union(earlier.former, earlier.accepted),
    revoked: earlier.revoked,
    isBarred: earlier.isBarred,
    certifiedSince: earlier.certifiedSince,
    inherited: {
      isParked: own?.isParked,
      install: own?.install ?? inherited?.install,
      fields: inherited?.fields ?? own?.fields,
    },
  };
}

/** Beyond the limit the oldest go, but never one that the spec still lists. */
function bounded(revoked: string[], listed: string[]): string[] {
  return without(revoked, without(revoked, listed).slice(0, Math.max(0, revoked.length - MAX_REVOKED)));
}

/** What `spec.auth.revoked` ends, if it has just been set or the lists under it emptied. */
function endedByMark(device: EdgeDevice, record: DeviceRecord): string[] | undefined {
  const isNew = !record.isMarked || (isMarkedRevoked(device) && record.listed.length > 0);
  return isMarked(device) && isNew ? union(record.accepted, record.former) : undefined;
}

/** What was revoked before there was a record is unknown, so the first list to come back is taken for it. */
function relisted(device: EdgeDevice, { certifiedSince, revoked, accepted }: DeviceRecord): string[] {
  const isFirst = certifiedSince !== undefined && revoked.length + accepted.length === 0;
  return isFirst && isMarked(device) ? listedBy(device) : [];
}

function grantedOf(device: EdgeDevice, record: DeviceRecord, revoked: string[]): string[] {
  const listed = listedBy(device);
  const { grant, approve } = pendingChangeOf(device);
  // Taking a credential out of the spec ends its grant, unless a list from before a revocation has done that.
  const removed = listed.some((each) => revoked.includes(each)) ? [] : without(record.listed, listed);
  // A replace drops the hold along with all else that its manifest lacks, and that is no approval.
  const isDropped = record.isHeld && !device.spec.awaitingApproval && !approve;
  const unapproved = isDropped ? without(record.granted, listed) : [];
  const kept = without(record.granted, union(removed, unapproved));
  return without(union(kept, approve ? record.former : [], grant), revoked);
}

function withCredentials(device: EdgeDevice, record: DeviceRecord): DeviceRecord {
  const listed = listedBy(device);
  const change = pendingChangeOf(device);
  const marked = endedByMark(device, record);
  const endsAll = Boolean(change.revokeOthers ?? marked);
  const unlisted = change.revokeOthers ? union(without(record.accepted, listed), record.former) : [];
  const others = union(unlisted, marked ?? [], relisted(device, record));
  const ended = union(change.revoke, without(others, change.grant), device.status?.auth?.revoked ?? []);
  const revoked = union(record.revoked, ended);
  const granted = grantedOf(device, record, revoked);
  const valid = union(without(listed, revoked), granted.slice(-MAX_UNLISTED));
  const accepted = union(without(record.accepted, without(record.accepted, valid)), valid);
  return {
    ...record,
    accepted,
    listed,
    granted: granted.slice(-MAX_UNLISTED),
    former: without(union(record.former, accepted.length > 0 ? [] : record.accepted), revoked),
    revoked: bounded(revoked, listed),
    isMarked: isMarked(device) || undefined,
    isHeld: device.spec.awaitingApproval || undefined,
    isBarred: ((endsAll || record.isBarred) && passwordHashesIn(accepted).length === 0) || undefined,
  };
}

/** The former credentials are kept until the device is back, or other hardware has its name. */
function withFormerSettled(device: EdgeDevice, record: DeviceRecord, wasVacant: boolean): DeviceRecord {
  const { accepted, former } = record;
  const isOther = wasVacant && accepted.length > 0 && !accepted.some((each) => former.includes(each));
  const isBack = accepted.length > 0 && device.status?.connection?.since !== undefined;
  const left = isOther || isBack ? [] : former.slice(-MAX_UNLISTED);
  return {
    ...record,
    former: left,
    isWaiting: (record.isWaiting && without(left, accepted).length > 0) || undefined,
    inherited: isOther ? undefined : record.inherited,
  };
}

/** The record as it should be, given the device as it is now. Repeating it changes nothing. */
export function recordFor(device: EdgeDevice, stored: DeviceRecord | undefined): DeviceRecord {
  const before = stored?.deviceUid === device.metadata.uid ? stored : succeeding(device, stored);
  const wasVacant = before !== stored || before.accepted.length === 0;
  return withFormerSettled(device, withCredentials(device, before), wasVacant);
}

/** Undefined where the spec says it all. */
export function authStatusOf({
  accepted,
  listed,
  former,
  isBarred,
  isWaiting,
}: DeviceRecord): AuthStatus | undefined {
  const revoked = without(listed, accepted);
  const needsApproval = without(former, accepted).length > 0;
  if (!isBarred && !needsApproval && revoked.length + without(accepted, listed).length === 0)
    return undefined;
  const approval = isWaiting ? 'Waiting' : 'Needed';
  return { accepted, revoked, barred: isBarred, approval: needsApproval ? approval : undefined };
}
