import { randomBytes } from 'node:crypto';
import { CmdKind, decodeBody, encodeBody, MsgKind, wire } from '../../src/protocol/envelope.ts';
import type { AllowedFeature } from '../../src/protocol/vocabulary.ts';
import { HealthChecks } from '../agent/status/health-checks.ts';
import { sendLog } from '../agent/logs.ts';
import { Pods, type PodsOptions } from '../agent/pods/pods.ts';
import { exitWith, type Device, type DeviceLog, type Message } from '../client/device.ts';
import { ENDPOINT_CAPABILITIES } from '../client/endpoint.ts';
import { actOutOn } from './simulated-job.ts';
import { SIMULATED_TARGET, SimulatedRuntime } from './simulated-runtime.ts';

const GIB = 1024 ** 3;
const { HEALTHY } = wire.NodeConditions.Health;
const ALLOW: AllowedFeature[] = ['host', 'exec'];
/** All simulated devices are alike, and say what they are wherever a Node shows it. */
const MACHINE = {
  systemInfo: { os: 'linux', osImage: 'Simulated device', arch: 'arm64', kernelVersion: 'simulated' },
  capacity: { cpuCount: 4, memoryBytes: GIB, storageBytes: 8 * GIB },
  conditions: { ready: HEALTHY, memory: HEALTHY, disk: HEALTHY, pid: HEALTHY, network: HEALTHY },
};
const NO_DISK: PodsOptions['store'] = {
  uids: () => [],
  load: () => {
    throw new Error('nothing is stored');
  },
  isCopy: () => false,
  save() {},
  forget() {},
  remove() {},
};

export interface SimulatedDeviceOptions {
  version: string;
  /** It holds no pods, and leaves running them to the gateway. */
  isBasic: boolean;
  log: DeviceLog;
  report: (message: Message) => void;
  /** A pod's container starts. */
  onStart: (command: string[]) => void;
}

export function simulatedDevice(options: SimulatedDeviceOptions): Device & { close(): Promise<void> } {
  const { version, isBasic, log, report, onStart } = options;
  const runtime = new SimulatedRuntime(onStart);
  const runtimes = { processes: runtime, containers: runtime };
  const pods = new Pods({ store: NO_DISK, runtimes, allow: ALLOW, log, report });
  const checks = new HealthChecks({ allow: ALLOW, report, target: SIMULATED_TARGET });
  const capabilities = [
    ...ENDPOINT_CAPABILITIES,
    'kill',
    'credit',
    ...(isBasic ? [] : ['pods', 'health', 'restart-rules', 'host-addresses', 'confinement']),
  ];
  const agent = { name: 'motelet-simulator', version, capabilities, allow: ALLOW };
  const instances = isBasic ? [] : [randomBytes(6).toString('base64url')];
  return {
    calls: {
      ...pods.calls,
      [CmdKind.HEALTH_CHECKS]: (body) => checks.put(body),
      [CmdKind.NODE_INFO_GET]: () => ({
        kind: MsgKind.NODE_STATUS,
        payload: encodeBody(wire.NodeStatusMsg, {
          ...MACHINE,
          agent,
          instances,
          podsDigest: pods.digest(),
          checks: checks.status,
        }),
      }),
    },
    streams: {
      async [CmdKind.EXEC](body, stream) {
        const { command, job } = decodeBody(wire.ExecOrAttachCmd, body);
        if (job) stream.outliveLink();
        if (job) onStart(command);
        exitWith(await actOutOn(stream, command));
      },
      [CmdKind.LOGS](body, stream) {
        const request = decodeBody(wire.LogsCmd, body);
        return sendLog(runtime.log(request), request, stream);
      },
    },
    close() {
      checks.close();
      return pods.close({ remove: true });
    },
  };
}
