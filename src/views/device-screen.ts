import { isStockDevice } from '../resources/stock-dialects.ts';
import { hindranceOf } from '../fleet/outcome.ts';
import type { DeviceEntry } from '../fleet/store/entry.ts';
import { adviceShown, isUnattended, phaseShown, usageOf, type Usage } from '../fleet/summary.ts';
import { conditionOf } from '../kube/conditions.ts';
import { keyOf, type Pod } from '../kube/objects.ts';
import type { EdgeDeviceStatus } from '../resources/edge-device.ts';
import { columns, screen } from './columns.ts';
import { bytes, usageTable } from './usage-table.ts';

export interface DeviceFacts extends EdgeDeviceStatus {
  device: string;
  phase: string;
  why: string;
  roles: string[];
  cordoned: boolean;
  resources: Usage;
  pods: { name: string; phase: string; message: string }[];
  peripherals: { name: string; state: string; message: string }[];
}

function why(entry: DeviceEntry): string {
  const { status, metadata } = entry.device;
  if (!status) return 'no gateway has seen it yet';
  if (isUnattended(entry)) return 'no gateway looks after it';
  if (status.observedGeneration !== metadata.generation)
    return 'no gateway has seen its latest spec, so this may be out of date';
  switch (status.phase) {
    case 'Installing':
      return 'it takes no other pods until its install job has succeeded';
    case 'InstallFailed':
      return `its install job failed: ${status.install?.message}`;
    case 'Parking':
      return 'its pods are being evicted, and then its Node goes';
    case 'Sleeping':
      return `it is due to wake by ${status.connection?.wakeBy}`;
    default:
      return conditionOf(status.conditions, 'Ready')?.message ?? '';
  }
}

export function deviceFacts(entry: DeviceEntry): DeviceFacts {
  const { device, node, peripherals } = entry;
  return {
    device: entry.key,
    ...device.status,
    phase: phaseShown(entry),
    why: why(entry),
    advice: adviceShown(entry),
    roles: device.spec.roles ?? [],
    cordoned: node?.spec.unschedulable ?? false,
    resources: usageOf([entry]),
    pods: (entry.pods as Pod[]).map((pod) => ({
      name: keyOf(pod),
      phase: pod.status.phase ?? '',
      message: hindranceOf(pod)?.message ?? '',
    })),
    peripherals: peripherals.map(({ metadata, status }) => ({
      name: metadata.name,
      state: status?.state ?? '',
      message: status?.message ?? '',
    })),
  };
}

function table(headings: string[], rows: object[]): string[] {
  return rows.length > 0 ? columns([headings, ...rows.map((row) => Object.values(row) as string[])]) : [];
}

function linkRows({ connection = {} }: DeviceFacts): (string[] | undefined | '')[] {
  const { connected, since, address, lastDisconnect: left, lastRefusal: refused, bytes: moved } = connection;
  return [
    since && [
      'Link',
      connected ? `connected since ${since}, from ${address}` : `not connected; last from ${address}`,
    ],
    left && ['Last left', `${left.time}: ${left.message}`],
    refused && ['Last refusal', `${refused.time}: ${refused.message}`],
    moved && ['Traffic', `${bytes(moved.received)} from it, ${bytes(moved.sent)} to it, as of ${moved.time}`],
  ];
}

function agentRow(agent: NonNullable<DeviceFacts['agent']>): string[] {
  const { name, version, allow } = agent;
  return isStockDevice(agent)
    ? ['Dialect', version ? `${name}; firmware ${version}` : `${name}`]
    : ['Agent', `${name} ${version}; allows ${allow?.join(', ') || 'nothing'}`];
}

function mqttTables({
  mqtt: { problems = [], topics = [], subscriptions = [] } = {},
}: DeviceFacts): string[][] {
  const rows = (texts: string[]): string[][] => texts.map((text) => [text]);
  return [
    table(['NOT UNDERSTOOD'], rows(problems)),
    table(
      ['TOPIC', 'SAMPLE'],
      topics.map(({ topic, sample }) => [topic, sample]),
    ),
    table(['SUBSCRIBES TO'], rows(subscriptions)),
  ];
}

export function describeDevice(facts: DeviceFacts): string {
  const { advice = [], conditions = [], agent, install, nodeName, roles, pool, power } = facts;
  const rows = [
    nodeName && ['Node', nodeName + (facts.cordoned ? ' (cordoned)' : '')],
    roles.length > 0 && ['Roles', roles.join(', ')],
    pool && [
      'Pool',
      `${pool.name}: ${pool.state} since ${pool.since}${power ? `; power ${power.state}` : ''}`,
    ],
    agent && agentRow(agent),
    agent?.rollback && ['Last upgrade', `rolled back: ${agent.rollback.reason}`],
    install && [
      'Install',
      `attempt ${install.attempt}: ${install.state}${install.pod ? `, in pod ${install.pod}` : ''}`,
    ],
    ...linkRows(facts),
  ];
  return screen([
    [`${facts.device} is ${facts.phase}: ${facts.why}`],
    ...advice.map(({ problem, action }) => [`Problem: ${problem}`, `To do:   ${action}`]),
    columns(rows.filter((row) => Array.isArray(row))),
    table(
      ['CONDITION', 'STATUS', 'SINCE', 'MESSAGE'],
      conditions.map(({ type, status, lastTransitionTime, message }) => [
        type,
        status,
        lastTransitionTime,
        message,
      ]),
    ),
    usageTable(facts.resources),
    table(['POD', 'PHASE', ''], facts.pods),
    table(['PERIPHERAL', 'STATE', ''], facts.peripherals),
    ...mqttTables(facts),
  ]);
}
