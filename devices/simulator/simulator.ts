import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ConnectionOptions } from 'node:tls';
import type { DeviceLog } from '../client/device.ts';
import { Endpoint } from '../client/endpoint.ts';
import { runUplink } from '../client/uplink.ts';
import { simulatedDevice } from './simulated-device.ts';

/** Dialling in batches keeps thousands of connections within the listener's backlog. */
export const BATCH = { size: 50, pauseMs: 25 };

export interface SimulatorOptions {
  url: string;
  ca?: string;
  devices: { username: string; password?: string; tls?: ConnectionOptions }[];
  version: string;
  isBasic: boolean;
  /** Told each time that one of them starts a pod's container. */
  onStart(device: string, command: string[]): void;
  /** Told each time that one of them connects or loses its connection. */
  onChange(connected: number, problem?: string): void;
}

/** Keeps the devices connected, each over its own MQTT connection, until `signal` aborts. */
export async function runSimulator(options: SimulatorOptions, signal: AbortSignal): Promise<void> {
  const { url, ca, devices, version, isBasic } = options;
  const connected = new Set<string>();
  const running: Promise<void>[] = [];
  setMaxListeners(0, signal);
  for (const { username, password, tls } of devices) {
    const log: DeviceLog = {
      info: () => options.onChange(connected.add(username).size),
      warn: (_, { problem }: { problem?: string } = {}) => {
        if (problem) connected.delete(username);
        options.onChange(connected.size, problem);
      },
    };
    const device = simulatedDevice({
      version,
      isBasic,
      log,
      report: (message) => endpoint.report(message),
      onStart: (command) => options.onStart(username, command),
    });
    const endpoint: Endpoint = new Endpoint(device, log);
    const login = { url, tls: { ca, ...tls }, device: username, password };
    const uplink = { credentials: { login: () => login }, keepaliveSeconds: 60, log };
    running.push(
      runUplink(endpoint, uplink, signal).finally(() => {
        endpoint.close();
        return device.close();
      }),
    );
    if (running.length % BATCH.size === 0) await sleep(BATCH.pauseMs);
  }
  await Promise.all(running);
}
