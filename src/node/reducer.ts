import { BROKER_LOST, CUT_OFF, REPLACED, SHUTTING_DOWN, type Traffic } from '../broker/connection.ts';
import type { Cause } from '../formats/cause.ts';
import { conditionOf, type Condition } from '../kube/conditions.ts';
import { isSame } from '../kube/difference.ts';
import type { EventText } from '../kube/events.ts';
import { timestamp } from '../kube/objects.ts';
import { parseDuration } from '../resources/duration.ts';
import type { TimedCause } from '../resources/edge-device.ts';
import { FLOOD_LIMITS, FLOODING } from '../session/flooding.ts';
import {
  isClaiming,
  isOwned,
  isOwnedOrClaiming,
  nextOwnership,
  type Assignment,
} from '../sharding/ownership.ts';
import { messageOf } from '../telemetry/logger.ts';
import type { Instant } from './clock.ts';
import { HANDSHAKE_FAILED, type NodeEvent, type Observation } from './events.ts';
import { withEvent, withEventSpent, withRefusal, withStoredRefusal } from './notices.ts';
import * as presences from './presence.ts';
import { NO_CONDITIONS, type Snapshot } from './snapshot.ts';
import { extInfoOf, NO_STATUS, withExtInfo, withNodeInfo } from './status-cache.ts';
import { withReport } from './status-window.ts';
import * as takeovers from './takeovers.ts';
import { addTraffic, NO_TRAFFIC, withWork } from './traffic.ts';

type EventOf<Type> = Extract<NodeEvent, { type: Type }>;

const GATEWAYS_DOING = [SHUTTING_DOWN, BROKER_LOST, CUT_OFF];

/** The virtual node's one transition. It does no I/O, reads no clock and changes none of its arguments. */
export function reduce(state: Snapshot, event: NodeEvent, now: Instant): Snapshot {
  switch (event.type) {
    case 'observed':
      return observed(state, event, now);
    case 'sessionOpened':
      // Its first report does not wait for the last session's window.
      return {
        ...state,
        newestSession: event.session,
        statusWindow: { ...state.statusWindow, endsAt: now.monotonicMs },
      };
    case 'nodeInfo':
      return nodeInfo(state, event, now);
    case 'extInfo':
      return extInfo(state, event, now);
    case 'images':
      return { ...state, status: { ...state.status, images: { hash: event.hash, list: event.list } } };
    case 'worked':
      return { ...state, traffic: withWork(state.traffic, now.monotonicMs) };
    case 'trafficShown':
      return { ...state, traffic: { ...state.traffic, hasWorked: false } };
    case 'sessionClosed':
      return afterAbsence(sessionClosed(state, event, now), now);
    case 'takeover':
      return takeover(state, event.addresses, now);
    case 'condition':
      return withCondition(state, event.condition);
    case 'peripherals':
      return isSame(event.peripherals, state.peripherals)
        ? state
        : { ...state, peripherals: event.peripherals };
    case 'answered':
      return { ...state, answeredInTurn: event.turn };
    case 'refused':
      return { ...state, notices: withRefusal(state.notices, event.cause, now) };
    case 'gracePeriod':
      return gracePeriod(state, now);
    case 'barred':
      return barred(state, event.cause, now);
    case 'eventSpent':
      return { ...state, notices: withEventSpent(state.notices, now) };
    case 'eventsTaken':
      return { ...state, notices: { ...state.notices, pendingEvents: [] } };
    case 'timer':
      // A timer may fire a little early.
      return timePassed(state, { ...now, monotonicMs: Math.max(now.monotonicMs, event.dueAt) });
    case 'failed':
      return failed(state, event, now);
    case 'stopped':
      return { ...state, isStopped: true };
  }
}

// The cluster

/** Until we own the device, and at that moment, what the cluster shows is all that we know. */
function observed(before: Snapshot, observation: Observation, now: Instant): Snapshot {
  const { device, auth, pool, assignment, isSuperseded } = observation;
  const notices = withStoredRefusal(before.notices, device.status?.connection?.lastRefusal);
  const ownership = isSuperseded
    ? nextOwnership(before.ownership, assignment, 'none')
    : ownershipOf(before, assignment);
  const state = { ...before, device, auth, pool, notices, ownership };
  const staysOwned = isOwned(before.ownership) && isOwned(ownership);
  const knowsBetter = staysOwned || isClaiming(before.ownership) || before.presence.state === 'online';
  const next = knowsBetter && !isSuperseded ? state : restored(state, now);
  // Whoever wrote the condition can no longer take it back.
  const stored = conditionOf(device.status?.conditions, takeovers.DUPLICATE_IDENTITY);
  const inherits = isOwned(ownership) && (!staysOwned || isSuperseded) && stored?.status === 'True';
  return inherits ? { ...next, takeovers: takeovers.suspected(next.takeovers, now) } : next;
}

function ownershipOf(
  { ownership, presence }: Snapshot,
  assignment: Assignment = ownership.assignment,
): Snapshot['ownership'] {
  if (presence.state === 'online') return nextOwnership(ownership, assignment, 'session');
  return nextOwnership(ownership, assignment, presences.isAsleep(presence) ? 'asleep' : 'none');
}

/** Forgets what the device told us, and carries on from its EdgeDevice's status. */
function restored(state: Snapshot, now: Instant): Snapshot {
  const { connection = {} } = state.device.status ?? {};
  const graceMs = isOwned(state.ownership) ? state.restartGraceMs : Infinity;
  const isSuspected = state.takeovers.suspectedUntil !== undefined;
  const duplicate = isSuspected && state.conditions.get(takeovers.DUPLICATE_IDENTITY);
  return {
    ...state,
    status: NO_STATUS,
    presence: presences.storedPresence(connection, waitFor(state, graceMs, now)),
    address: connection.address,
    lastDisconnect: connection.lastDisconnect,
    traffic: { ...state.traffic, ofEndedSessions: addTraffic(NO_TRAFFIC.ofEndedSessions, connection.bytes) },
    conditions: duplicate ? new Map([[duplicate.type, duplicate]]) : NO_CONDITIONS,
  };
}

// What the device says

function nodeInfo(before: Snapshot, { info, isFull, address }: EventOf<'nodeInfo'>, now: Instant): Snapshot {
  // Only a peer's offer is kept.
  const kept = before.device.spec.peer ? info : { ...info, offer: undefined };
  const state = reported({ ...before, status: withNodeInfo(before.status, kept, isFull) }, now);
  return isFull ? wentOnline(state, address, now) : state;
}

function extInfo(state: Snapshot, { entries, node }: EventOf<'extInfo'>, now: Instant): Snapshot {
  try {
    const next = { ...state, status: withExtInfo(state.status, entries, state.device, node) };
    return isSame(next.status.extInfo, extInfoOf(state.status, node)) ? next : reported(next, now);
  } catch (error) {
    const message = `The device's ext info was not applied: ${messageOf(error)}`;
    return reported(noted(state, { type: 'Warning', reason: 'ExtInfoRejected', message }, now), now);
  }
}

function reported(state: Snapshot, now: Instant): Snapshot {
  return { ...state, statusWindow: withReport(state.statusWindow, now.monotonicMs) };
}

// Presence

function waitFor({ device }: Snapshot, graceMs: number, now: Instant): presences.Wait {
  return { now, graceMs, offlineAfterMs: parseDuration(device.spec.connectivity.offlineAfter) };
}

function wentOnline(before: Snapshot, from: string, now: Instant): Snapshot {
  // Not on every reconnect, so that a brief loss still changes nothing in the cluster.
  const address = presences.isPresent(before.presence) && isOwned(before.ownership) ? before.address : from;
  const online = { ...before, address, presence: presences.arrived(before.presence, now) };
  const state = { ...online, ownership: ownershipOf(online) };
  // For a first connection the control plane's own Event does, which saves a write in joining.
  if (before.presence.state !== 'offline') return state;
  return noted(
    state,
    { type: 'Normal', reason: 'DeviceConnected', message: `Connected from ${address}` },
    now,
  );
}

function withoutSession(state: Snapshot, traffic: Traffic | undefined): Snapshot {
  const ofEndedSessions = addTraffic(state.traffic.ofEndedSessions, traffic);
  return {
    ...state,
    newestSession: undefined,
    traffic: { ...state.traffic, ofEndedSessions, workDueAt: undefined },
  };
}

function sessionClosed(
  before: Snapshot,
  { cause, traffic }: EventOf<'sessionClosed'>,
  now: Instant,
): Snapshot {
  const { wakeInterval = `${before.status.wakeIntervalSeconds}s` } = before.device.spec.connectivity;
  // One whose connection was taken over is wide awake.
  const sleepMs = cause === REPLACED ? 0 : parseDuration(wakeInterval);
  const wait = waitFor(before, GATEWAYS_DOING.includes(cause) ? before.restartGraceMs : 0, now);
  const presence = presences.departed(before.presence, cause, sleepMs, wait);
  const state = { ...withoutSession(before, traffic), presence };
  if (cause !== FLOODING && cause.reason !== HANDSHAKE_FAILED) return state;
  const refusedUntil = cause === FLOODING ? now.monotonicMs + FLOOD_LIMITS.pauseMs : state.refusedUntil;
  return { ...state, refusedUntil, notices: withRefusal(state.notices, cause, now) };
}

/** It reads nothing that the device or its EdgeDevice said, as that may be what the pipeline failed on. */
function failed(before: Snapshot, { cause, traffic }: EventOf<'failed'>, now: Instant): Snapshot {
  const wait = { now, graceMs: before.restartGraceMs, offlineAfterMs: 0 };
  const state = {
    ...withoutSession(before, traffic),
    presence: presences.departed(before.presence, cause, 0, wait),
  };
  return { ...state, ownership: ownershipOf(state) };
}

/** A device that has left, and that we neither own nor are about to, is again what the cluster shows. */
function afterAbsence(before: Snapshot, now: Instant): Snapshot {
  const state = { ...before, ownership: ownershipOf(before) };
  return isOwnedOrClaiming(state.ownership) ? state : restored(state, now);
}

function gracePeriod(state: Snapshot, now: Instant): Snapshot {
  if (!isOwned(state.ownership)) return state;
  return {
    ...state,
    presence: presences.withGracePeriod(state.presence, waitFor(state, state.restartGraceMs, now)),
  };
}

function barred(state: Snapshot, cause: Cause, now: Instant): Snapshot {
  if (!presences.isPresent(state.presence)) return state;
  return wentOffline(state, { ...cause, time: timestamp(now.wallMs) }, now);
}

function wentOffline(before: Snapshot, why: TimedCause, now: Instant): Snapshot {
  const presence = presences.offline(why);
  const { cause } = presence;
  const reason = cause.reason === presences.MISSED_WAKE ? cause.reason : 'DeviceDisconnected';
  const event: EventText = { type: 'Warning', reason, message: `Disconnected: ${cause.message}` };
  return afterAbsence(noted({ ...before, presence, lastDisconnect: cause }, event, now), now);
}

// Time

function timePassed(before: Snapshot, now: Instant): Snapshot {
  const isDue = (deadline = Infinity): boolean => deadline <= now.monotonicMs;
  const { presence, statusWindow } = before;
  let state = before;
  if (statusWindow.hasPending && isDue(statusWindow.endsAt)) state = reported(state, now);
  if (isDue(state.traffic.workDueAt))
    state = { ...state, traffic: { ...state.traffic, hasWorked: true, workDueAt: undefined } };
  if (isDue(state.takeovers.suspectedUntil))
    state = withCondition({ ...state, takeovers: { times: state.takeovers.times } }, takeovers.NO_DUPLICATE);
  if (presence.state === 'away' && isDue(presence.offlineAt)) state = wentOffline(state, presence.left, now);
  return state;
}

// Conditions and Events

function takeover(before: Snapshot, addresses: readonly string[], now: Instant): Snapshot {
  const counted = takeovers.withTakeover(before.takeovers, now);
  if (!takeovers.areTooMany(counted)) return { ...before, takeovers: counted };
  const state = { ...before, takeovers: takeovers.suspected(counted, now) };
  if (state.conditions.get(takeovers.DUPLICATE_IDENTITY)?.status === 'True') return state;
  const condition = takeovers.duplicateCondition(addresses);
  const { reason, message } = condition;
  return withCondition(noted(state, { type: 'Warning', reason, message }, now), condition);
}

function withCondition(state: Snapshot, condition: Required<Condition>): Snapshot {
  if (isSame(state.conditions.get(condition.type), condition)) return state;
  return { ...state, conditions: new Map(state.conditions).set(condition.type, condition) };
}

function noted(state: Snapshot, event: EventText, now: Instant): Snapshot {
  return { ...state, notices: withEvent(state.notices, event, now) };
}
