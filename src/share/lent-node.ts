import { join } from 'node:path';
import type { Device, Message } from '../../devices/client/device.ts';
import { Endpoint, ENDPOINT_CAPABILITIES } from '../../devices/client/endpoint.ts';
import { runUplink, type UplinkOptions } from '../../devices/client/uplink.ts';
import { CmdKind, encodeBody, MsgKind, wire } from '../protocol/envelope.ts';
import type { Capability } from '../protocol/vocabulary.ts';
import type { Platform } from '../resources/advertisement.ts';
import { guestStreams } from './guest-streams.ts';
import { Guests } from './guests.ts';
import type { LenderContext } from './lender-context.ts';

export const GUESTS_DIRECTORY = 'guests';
const CAPABILITIES: Capability[] = [
  ...ENDPOINT_CAPABILITIES,
  'kill',
  'credit',
  'pods',
  'containers',
  'restart-rules',
  'confinement',
  'host-addresses',
];
const { HEALTHY } = wire.NodeConditions.Health;

export function statusMessage(status: wire.NodeStatusMsg.$Properties): Message {
  return { kind: MsgKind.NODE_STATUS, payload: encodeBody(wire.NodeStatusMsg, status) };
}

export interface LentNodeOptions {
  lender: LenderContext;
  architecture: string;
  stateDirectory: string;
  version: string;
  platform: () => Platform | undefined;
}

/** One architecture of the offer. To the borrower it is a full device, and its capacity is that of the Advertisement. */
export class LentNode {
  readonly guests: Guests;
  readonly #endpoint: Endpoint;
  #uplink: { device: string; stopping: AbortController; ended: Promise<void> } | undefined;

  constructor({ lender, architecture, stateDirectory, version, platform }: LentNodeOptions) {
    const directory = join(stateDirectory, GUESTS_DIRECTORY, architecture);
    this.guests = new Guests({
      lender,
      architecture,
      platform,
      directory,
      report: (message) => this.#endpoint.report(message),
    });
    const status = {
      systemInfo: { os: 'linux', osImage: 'Borrowed devices', arch: architecture },
      conditions: { ready: HEALTHY, memory: HEALTHY, disk: HEALTHY, pid: HEALTHY, network: HEALTHY },
      agent: { name: 'motelet-share', version, capabilities: CAPABILITIES, allow: lender.terms.allow },
    };
    const device: Device = {
      calls: {
        ...this.guests.calls,
        [CmdKind.NODE_INFO_GET]: () =>
          statusMessage({ ...status, clockMs: Date.now(), podsDigest: this.guests.book.digest() }),
      },
      streams: guestStreams(lender, this.guests),
    };
    this.#endpoint = new Endpoint(device, lender.deviceLog);
  }

  /** Stays connected as that EdgeDevice, until told otherwise. */
  async connectAs(device: string, options: UplinkOptions): Promise<void> {
    if (this.#uplink?.device === device) return;
    await this.disconnect();
    const stopping = new AbortController();
    this.#uplink = { device, stopping, ended: runUplink(this.#endpoint, options, stopping.signal) };
  }

  async disconnect(): Promise<void> {
    this.#uplink?.stopping.abort();
    await this.#uplink?.ended;
    this.#uplink = undefined;
    this.#endpoint.close();
  }
}
