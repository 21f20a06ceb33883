import { decodeBody, toNumber, wire } from '../../../protocol/envelope.ts';
import { hex, shortHash } from '../../../protocol/pod-hashes.ts';
import { printable, printableLines } from '../../../protocol/text.ts';
import type { ContainerReport, PodEvent, PodReport, Termination } from '../../../session/pod-report.ts';
import type { PodListChanges } from '../../../session/pods.ts';
import { podStagedIn } from './staging-pod.ts';

const MESSAGE_LENGTH = 4096;
const MAX_CONTAINERS = 256;
const MAX_IGNORED_FIELDS = 64;

const asReason = (text = ''): string => text.replace(/[^A-Za-z]/g, '').slice(0, 64) || 'Unknown';

function termination(
  message: wire.ContainerReport.Termination.$Properties | undefined,
): Termination | undefined {
  if (!message) return undefined;
  return {
    exitCode: message.exitCode ?? 0,
    reason: asReason(message.reason),
    message: printableLines(message.message ?? '', MESSAGE_LENGTH) || undefined,
    startedAt: toNumber(message.startedAt),
    finishedAt: toNumber(message.finishedAt),
  };
}

function containerReport(message: wire.ContainerReport.$Properties): ContainerReport {
  const {
    name = '',
    restartCount = 0,
    waitingReason,
    waitingMessage = '',
    runningSince,
    started = false,
    ready = false,
  } = message;
  return {
    name: printable(name, 63),
    restartCount: Math.min(restartCount, 2 ** 31 - 1),
    waiting: waitingReason
      ? { reason: asReason(waitingReason), message: printable(waitingMessage, 1024) || undefined }
      : undefined,
    runningSince: runningSince == null ? undefined : toNumber(runningSince),
    ended: termination(message.ended),
    previous: termination(message.previous),
    started,
    ready,
    imageId: printable(message.imageId ?? '', 600),
  };
}

function doubtOf({
  isCopy = false,
  firstRuns = {},
  pod = '',
}: wire.PodReport.Doubt.$Properties): PodReport['doubt'] {
  const runs = Object.entries(firstRuns).slice(0, MAX_CONTAINERS);
  return {
    isCopy,
    firstRuns: new Map(runs.map(([name, run]) => [printable(name, 63), run])),
    pod: printable(pod, 320),
  };
}

function podReport(bytes: Uint8Array): PodReport {
  const report = decodeBody(wire.PodReport, bytes);
  const { uid, specHash, permitted, stopGraceSeconds, finished, reason, message, containers, addresses } =
    report;
  const printableUid = printable(uid, 64);
  return {
    hash: shortHash(bytes),
    uid: printableUid,
    stagingFor: podStagedIn(printableUid),
    specHash: hex(specHash.subarray(0, 8)),
    permitted,
    stopGraceSeconds: stopGraceSeconds ?? undefined,
    finished,
    failure: reason ? { reason: asReason(reason), message: printable(message, 1024) } : undefined,
    containers: containers.slice(0, MAX_CONTAINERS).map(containerReport),
    addresses: addresses.slice(0, 2).map((address) => printable(address, 64)),
    doubt: report.doubt && doubtOf(report.doubt),
    ignoredFields: report.ignoredFields.slice(0, MAX_IGNORED_FIELDS).map((name) => printable(name, 128)),
    unenforcedLimits: printable(report.unenforcedLimits, 1024),
  };
}

export function decodePodReports(body: Uint8Array): PodListChanges {
  const { reports, stale } = decodeBody(wire.PodReportsMsg, body);
  return { reports: reports.map(podReport), stale: stale.map(hex) };
}

export function decodePodEvent(body: Uint8Array): PodEvent {
  const { uid, container, reason, message, normal } = decodeBody(wire.PodEventMsg, body);
  return {
    type: normal ? 'Normal' : 'Warning',
    uid,
    container,
    reason: asReason(reason),
    message: printable(message, 512),
  };
}
