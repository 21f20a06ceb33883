import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { CmdKind, decodeBody, encodeBody, MsgKind, wire } from '../../src/protocol/envelope.ts';
import { exitWith, type Device, type DeviceLog } from '../client/device.ts';
import { Endpoint } from '../client/endpoint.ts';
import { runUplink } from '../client/uplink.ts';
import { actOut } from './simulated-job.ts';

const GIB = 1024 ** 3;
/** Dialling in batches keeps thousands of connections within the listener's backlog. */
const BATCH = { size: 50, pauseMs: 25 };

export interface SimulatorOptions {
  url: string;
  ca?: string;
  devices: { username: string; password: string }[];
  version: string;
  /** Told each time that one of them connects or loses its connection. */
  onChange(connected: number, problem?: string): void;
}

/** All simulated devices are alike, and say what they are wherever a Node shows it. */
function simulatedDevice(version: string): Device {
  const { HEALTHY } = wire.NodeConditions.Health;
  const payload = encodeBody(wire.NodeStatusMsg, {
    systemInfo: { os: 'linux', osImage: 'Simulated device', arch: 'arm64', kernelVersion: 'simulated' },
    capacity: { cpuCount: 4, memoryBytes: GIB, storageBytes: 8 * GIB },
    conditions: { ready: HEALTHY, memory: HEALTHY, disk: HEALTHY, pid: HEALTHY, network: HEALTHY },
    agent: { name: 'motelet-simulator', version, capabilities: ['kill', 'credit'], allow: ['host', 'exec'] },
  });
  return {
    calls: { [CmdKind.NODE_INFO_GET]: () => ({ kind: MsgKind.NODE_STATUS, payload }) },
    streams: {
      async [CmdKind.EXEC](body, stream) {
        const { command, job } = decodeBody(wire.ExecOrAttachCmd, body);
        if (job) stream.outliveLink();
        exitWith(await actOut(command, stream));
      },
    },
  };
}

/** Keeps the devices connected, each over its own MQTT connection, until `signal` aborts. */
export async function runSimulator(options: SimulatorOptions, signal: AbortSignal): Promise<void> {
  const { url, ca, devices, version } = options;
  const device = simulatedDevice(version);
  const connected = new Set<string>();
  const running: Promise<void>[] = [];
  setMaxListeners(0, signal);
  for (const { username, password } of devices) {
    const log: DeviceLog = {
      info: () => options.onChange(connected.add(username).size),
      warn: (_, { problem }: { problem?: string } = {}) => {
        if (problem) connected.delete(username);
        options.onChange(connected.size, problem);
      },
    };
    const endpoint = new Endpoint(device, log);
    const login = { url, tls: { ca }, device: username, password };
    const uplink = { credentials: { login: () => login }, keepaliveSeconds: 60, log };
    running.push(runUplink(endpoint, uplink, signal).finally(() => endpoint.close()));
    if (running.length % BATCH.size === 0) await sleep(BATCH.pauseMs);
  }
  await Promise.all(running);
}
