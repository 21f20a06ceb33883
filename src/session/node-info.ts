import type { AllowedFeature } from '../protocol/vocabulary.ts';
import type { Offer } from '../resources/advertisement.ts';

export type Health = 'healthy' | 'unhealthy' | 'unknown';

export interface AgentInfo {
  name: string;
  version: string;
  capabilities: string[];
  allow: AllowedFeature[];
  bundle?: string;
  rollback?: { attempt: string; reason: string };
}

/** What an engine can limit. */
export const LIMITED_RESOURCES = ['memory', 'cpu'] as const;
export type LimitedResource = (typeof LIMITED_RESOURCES)[number];

/** The device's container engine. */
export interface EngineReport {
  version: string;
  /** Empty if it can be used. */
  problem: string;
  /** Changes with its list of images. Empty if it has none. */
  imagesHash: string;
  /** Why it cannot enforce such a limit. */
  lacks: Record<LimitedResource, 'no controller' | 'rootless' | undefined>;
}

export interface CheckResult {
  name: string;
  state: 'undecided' | 'passing' | 'failing' | 'not allowed' | undefined;
  message: string;
}

/** What has been seen of a stock device in this session, beyond what it describes. */
export interface MqttReport {
  problems: string[];
  /** Oldest first. */
  topics: { topic: string; sample: string }[];
  /** Those that were reported, perhaps by an earlier session, and that a dialect has explained since. */
  claimed?: string[];
  /** Undefined once a dialect is recognised. */
  subscriptions?: string[];
}

/** What a device says of itself. An undefined part was not reported. */
export interface NodeInfo {
  system?: Record<
    'os' | 'osImage' | 'arch' | 'kernelVersion' | 'bootId' | 'machineId' | 'systemUuid',
    string
  >;
  capacity?: { cpuCount: number; memoryBytes: number; storageBytes: number };
  health?: Record<'ready' | 'memory' | 'disk' | 'pid' | 'network', Health>;
  /** A later update may give another name and version, but nothing else. */
  agent?: AgentInfo;
  mqtt?: MqttReport;
  engine?: EngineReport;
  /** `hash` is the `checksHash` of the checks that these are the results of. */
  checks?: { hash: string; results: CheckResult[] };
  standby?: { parked: boolean; turn: number; running: boolean; problem: string };
  /** A new object each time that it is sent, and each is to be answered. */
  offer?: Offer;
  /** By Kubernetes's names, as quantities. */
  reserved?: Record<string, string>;
  wakeIntervalSeconds?: number;
}

export interface NodeInfoUpdate {
  /** Empty if only a property of the session has changed, such as `sleep.isRequested`. */
  info: NodeInfo;
  /** It is the device's whole description, and not only what has changed. */
  isFull: boolean;
}
