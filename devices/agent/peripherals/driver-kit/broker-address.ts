import { hostOf } from '../../../../src/formats/url-host.ts';
import type { Access } from './driver.ts';

const PORTS: Record<string, number> = { 'mqtt:': 1883, 'mqtts:': 8883 };

export interface BrokerAddress {
  protocol: 'mqtt' | 'mqtts';
  /** The address that the owner's rules allow, which is the one to dial. */
  host: string;
  port: number;
  /** What its certificate must name, unless that is the address. */
  servername: string | undefined;
}

/** Undefined for a target that is no MQTT broker's. */
export function brokerUrlOf(target: string): URL | undefined {
  const url = URL.canParse(target) ? new URL(target) : undefined;
  return url && PORTS[url.protocol] ? url : undefined;
}

export async function brokerAddressOf(url: URL, access: Access): Promise<BrokerAddress> {
  const name = hostOf(url);
  const port = Number(url.port || PORTS[url.protocol]);
  return {
    protocol: url.protocol === 'mqtts:' ? 'mqtts' : 'mqtt',
    host: await access.host(name, port),
    port,
    servername: /[a-z]/i.test(name) && !name.includes(':') ? name : undefined,
  };
}
