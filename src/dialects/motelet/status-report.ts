import { decodeBody, toNumber, wire } from '../../protocol/envelope.ts';
import { hex } from '../../protocol/pod-hashes.ts';
import { printable } from '../../protocol/text.ts';
import { isAllowWord, type AllowWord } from '../../protocol/vocabulary.ts';
import { engineReport, type EngineReport } from './engine-report.ts';

const TEXT_LENGTH = 256;
const MAX_CAPABILITIES = 32;
const MAX_CHECKS = 16;
/** In the order of their numbers. */
const CHECK_STATES = ['undecided', 'passing', 'failing', 'not allowed'] as const;
const MAX_SLEEP_SECONDS = 7 * 86_400;

export type Health = 'healthy' | 'unhealthy' | 'unknown';
export type ExtInfoEntry = wire.NodeExtInfo.$Properties;

export interface AgentInfo {
  name: string;
  version: string;
  capabilities: string[];
  allow: AllowWord[];
  bundle?: string;
  rollback?: { attempt: string; reason: string };
}

export interface CheckResult {
  name: string;
  state: (typeof CHECK_STATES)[number] | undefined;
  message: string;
}

/** A NodeStatusMsg, with its text made printable. An undefined part was not reported. */
export interface StatusReport {
  system?: Record<
    'os' | 'osImage' | 'arch' | 'kernelVersion' | 'bootId' | 'machineId' | 'systemUuid',
    string
  >;
  capacity?: { cpuCount: number; memoryBytes: number; storageBytes: number };
  health?: Record<'ready' | 'memory' | 'disk' | 'pid' | 'network', Health>;
  extInfo?: ExtInfoEntry[];
  agent?: AgentInfo;
  engine?: EngineReport;
  checks?: { hash: string; results: CheckResult[] };
  standby?: { parked: boolean; turn: number; running: boolean; problem: string };
  /** Still encoded, and with the time of its arrival. */
  offer?: { bytes: Uint8Array; at: number };
  /** By Kubernetes's names, as quantities. */
  reserved?: Record<string, string>;
  wakeIntervalSeconds?: number;
  podsDigest?: string;
  instance?: string;
  maxPacketBytes?: number;
  clockMs?: number;
}

const text = (value = ''): string => printable(value, TEXT_LENGTH);
const amount = (value: Parameters<typeof toNumber>[0]): number =>
  Math.min(toNumber(value), Number.MAX_SAFE_INTEGER);

function health(value: wire.NodeConditions.Health | undefined): Health {
  if (value === wire.NodeConditions.Health.HEALTHY) return 'healthy';
  return value === wire.NodeConditions.Health.UNHEALTHY ? 'unhealthy' : 'unknown';
}

/** `isFull` says that it answers NODE_INFO_GET ALL, where no ext info means none rather than no news. */
export function decodeStatusReport(body: Uint8Array, isFull: boolean): StatusReport {
  const message: wire.NodeStatusMsg.$Properties = decodeBody(wire.NodeStatusMsg, body);
  const { systemInfo, capacity, conditions, extInfo = [], agent } = message;
  const report: StatusReport = {
    podsDigest: hex(message.podsDigest).slice(0, 16),
    instance: printable(message.instances?.[0] ?? '', 16) || undefined,
    clockMs: toNumber(message.clockMs) || undefined,
    ...(message.wakeIntervalSeconds && {
      wakeIntervalSeconds: Math.min(message.wakeIntervalSeconds, MAX_SLEEP_SECONDS),
    }),
    ...ownParts(message),
  };
  if (systemInfo) {
    report.system = {
      os: text(systemInfo.os),
      osImage: text(systemInfo.osImage),
      arch: text(systemInfo.arch),
      kernelVersion: text(systemInfo.kernelVersion),
      bootId: text(systemInfo.bootId),
      machineId: text(systemInfo.machineId),
      systemUuid: text(systemInfo.systemUuid),
    };
  }
  if (capacity) {
    report.capacity = {
      cpuCount: amount(capacity.cpuCount),
      memoryBytes: amount(capacity.memoryBytes),
      storageBytes: amount(capacity.storageBytes),
    };
  }
  if (conditions) {
    const { ready, memory, disk, pid, network } = conditions;
    report.health = {
      ready: health(ready),
      memory: health(memory),
      disk: health(disk),
      pid: health(pid),
      network: health(network),
    };
  }
  if (isFull || extInfo.length > 0) report.extInfo = extInfo;
  if (isFull && agent) report.agent = agentInfo(agent);
  return report;
}

/** The parts that arhat does not have. */
function ownParts({
  engine,
  checks,
  standby,
  reserved,
  offer,
  agent,
}: wire.NodeStatusMsg.$Properties): StatusReport {
  return {
    ...(agent?.maxPacketBytes && { maxPacketBytes: agent.maxPacketBytes }),
    ...(engine && { engine: engineReport(engine) }),
    ...(checks && { checks: checkResults(checks) }),
    ...(standby && { standby: standbyState(standby) }),
    ...(offer && { offer: { bytes: Uint8Array.from(offer), at: Date.now() } }),
    ...(reserved && { reserved: reservedAmounts(reserved) }),
  };
}

function agentInfo({
  name,
  version,
  capabilities = [],
  allow = [],
  bundle,
  rollback,
}: wire.AgentInfo.$Properties): AgentInfo {
  return {
    name: text(name),
    version: text(version),
    capabilities: capabilities.slice(0, MAX_CAPABILITIES).map((word) => printable(word, 32)),
    allow: [...new Set(allow.filter(isAllowWord))],
    ...(bundle && { bundle: printable(bundle, 64) }),
    ...(rollback && { rollback: { attempt: text(rollback.attempt), reason: text(rollback.reason) } }),
  };
}

function checkResults({ hash, results = [] }: wire.HealthReport.$Properties): StatusReport['checks'] {
  return {
    hash: hex(hash).slice(0, 16),
    results: results.slice(0, MAX_CHECKS).map(({ name, state = 0, message }) => ({
      name: text(name),
      state: CHECK_STATES[state],
      message: text(message),
    })),
  };
}

function reservedAmounts({
  cpuMillis,
  memoryBytes,
  storageBytes,
}: wire.Reserved.$Properties): Record<string, string> {
  return {
    cpu: `${amount(cpuMillis)}m`,
    memory: String(amount(memoryBytes)),
    'ephemeral-storage': String(amount(storageBytes)),
  };
}

function standbyState({
  parked = false,
  turn = 0,
  running = false,
  problem,
}: wire.StandbyReport.$Properties): StatusReport['standby'] {
  return { parked, turn, running, problem: text(problem) };
}
