import { once } from 'node:events';
import { connect, type IClientOptions } from 'mqtt';
import { TasmotaFirmware } from './firmware.ts';
import type { Dialling, Socket } from './network.ts';
import type { FirmwareOptions } from './options.ts';

export interface TasmotaPlugOptions extends Partial<FirmwareOptions> {
  url: string;
  username?: string;
  password?: string;
  ca?: IClientOptions['ca'];
}

const KEEPALIVE_SECONDS = 30;

function dial({ url, username, password, ca }: TasmotaPlugOptions, dialling: Dialling): Socket {
  const client = connect(url, {
    username,
    password,
    ca,
    clientId: dialling.clientId,
    protocolVersion: 4,
    keepalive: KEEPALIVE_SECONDS,
    reconnectPeriod: 0,
    will: { topic: dialling.will.topic, payload: Buffer.from(dialling.will.payload), qos: 1, retain: true },
  });
  let isDropped = false;
  client.on('connect', () => isDropped || dialling.opened());
  client.on('message', (topic, payload) => isDropped || dialling.received(topic, String(payload)));
  client.on('close', () => isDropped || dialling.closed());
  client.on('error', () => client.stream.destroy());
  return {
    publish: (topic, payload, retain) => void client.publish(topic, payload, { retain }),
    subscribe: (filter) => void client.subscribe(filter),
    drop() {
      isDropped = true;
      // What was published in this tick is still corked.
      setImmediate(() => client.end(true));
    },
  };
}

/** A simulated Tasmota plug with a power meter, on a real MQTT connection. */
export class TasmotaPlug {
  readonly firmware: TasmotaFirmware;

  constructor(options: TasmotaPlugOptions) {
    this.firmware = new TasmotaFirmware((dialling) => dial(options, dialling), options);
  }

  /** It has power until the signal aborts, and reconnects by itself. */
  async run(signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    this.firmware.powerOn();
    await once(signal, 'abort');
    this.firmware.powerOff();
  }
}
