import { isIP } from 'node:net';
import { hostOf } from '../formats/url-host.ts';
import { invalid } from './flag-values.ts';

const MQTT_PORTS = { mqtt: 1883, mqtts: 8883, ws: 80, wss: 443 };

export interface HostPort {
  host: string;
  port: number;
}

export function ipAddress(text: string): string {
  return isIP(text) ? text : invalid('an IP address');
}

/** With no host, as in ":8080", it means every address. */
export function hostPort(text: string): HostPort {
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:/]*)):(\d+)$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65535) invalid('HOST:PORT, such as 127.0.0.1:8080');
  return { host: bracketed ?? (plain || '0.0.0.0'), port: Number(port) };
}

export function mqttUrl(text: string): HostPort & { scheme: keyof typeof MQTT_PORTS } {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const scheme = (['mqtt', 'mqtts', 'ws', 'wss'] as const).find((each) => `${each}:` === url?.protocol);
  if (!url?.hostname || !scheme)
    invalid('a URL such as mqtts://HOST:8883; the schemes are mqtt, mqtts, ws and wss');
  if (url.username || url.password) invalid('a URL without a username or password');
  return {
    scheme,
    host: hostOf(url),
    port: url.port ? Number(url.port) : MQTT_PORTS[scheme],
  };
}

export function checkedMqttUrl(text: string): string {
  mqttUrl(text);
  return text;
}
