import { decodeBody, toNumber, wire } from '../../protocol/envelope.ts';
import { hex } from '../../protocol/pod-hashes.ts';
import { printable } from '../../protocol/text.ts';
import { isAllowedFeature } from '../../protocol/vocabulary.ts';
import type { ExtInfoEntry } from '../../session/ext-info.ts';
import type { AgentInfo, Health, NodeInfo } from '../../session/node-info.ts';
import { engineReport } from './engine-report.ts';
import { decodeOffer } from './offers.ts';

const TEXT_LENGTH = 256;
const MAX_CAPABILITIES = 32;
const MAX_CHECKS = 16;
/** In the order of their numbers. */
const CHECK_STATES = ['undecided', 'passing', 'failing', 'not allowed'] as const;
const MAX_SLEEP_SECONDS = 7 * 86_400;

/** Each in the order of its numbers. */
const EXT_INFO = {
  targets: ['annotation', 'label'],
  valueTypes: ['string', 'number'],
  operators: ['set', 'add', 'minus'],
} as const;

/** A NodeStatusMsg, with its text made printable. */
export interface StatusReport {
  info: NodeInfo;
  /** Undefined if there is no news of it. */
  extInfo: ExtInfoEntry[] | undefined;
  podsDigest: string;
  instance: string | undefined;
  maxPacketBytes: number | undefined;
  clockMs: number | undefined;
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
  const { extInfo = [] } = message;
  return {
    info: nodeInfo(message, isFull),
    extInfo: isFull || extInfo.length > 0 ? extInfo.map(extInfoEntry) : undefined,
    podsDigest: hex(message.podsDigest).slice(0, 16),
    instance: printable(message.instances?.[0] ?? '', 16) || undefined,
    maxPacketBytes: message.agent?.maxPacketBytes || undefined,
    clockMs: toNumber(message.clockMs) || undefined,
  };
}

export function extInfoEntry({
  target = 0,
  targetKey = '',
  value = '',
  valueType = 0,
  operator = 0,
}: wire.NodeExtInfo.$Properties): ExtInfoEntry {
  return {
    target: EXT_INFO.targets[target] ?? 'unknown',
    key: targetKey,
    value,
    valueType: EXT_INFO.valueTypes[valueType] ?? 'unknown',
    operator: EXT_INFO.operators[operator] ?? 'unknown',
  };
}

function nodeInfo(message: wire.NodeStatusMsg.$Properties, isFull: boolean): NodeInfo {
  const { systemInfo, capacity, conditions, agent, engine, checks, standby, reserved, offer } = message;
  const { wakeIntervalSeconds } = message;
  const info: NodeInfo = {};
  if (systemInfo) {
    info.system = {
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
    info.capacity = {
      cpuCount: amount(capacity.cpuCount),
      memoryBytes: amount(capacity.memoryBytes),
      storageBytes: amount(capacity.storageBytes),
    };
  }
  if (conditions) {
    const { ready, memory, disk, pid, network } = conditions;
    info.health = {
      ready: health(ready),
      memory: health(memory),
      disk: health(disk),
      pid: health(pid),
      network: health(network),
    };
  }
  if (isFull && agent) info.agent = agentInfo(agent);
  if (engine) info.engine = engineReport(engine);
  if (checks) info.checks = checkResults(checks);
  if (standby) info.standby = standbyState(standby);
  if (offer) info.offer = decodeOffer(offer);
  if (reserved) info.reserved = reservedAmounts(reserved);
  if (wakeIntervalSeconds) info.wakeIntervalSeconds = Math.min(wakeIntervalSeconds, MAX_SLEEP_SECONDS);
  return info;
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
    allow: [...new Set(allow.filter(isAllowedFeature))],
    ...(bundle && { bundle: printable(bundle, 64) }),
    ...(rollback && { rollback: { attempt: text(rollback.attempt), reason: text(rollback.reason) } }),
  };
}

function checkResults({ hash, results = [] }: wire.HealthReport.$Properties): NodeInfo['checks'] {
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
}: wire.StandbyReport.$Properties): NodeInfo['standby'] {
  return { parked, turn, running, problem: text(problem) };
}
