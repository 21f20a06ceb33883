import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import mqtt, { type IClientOptions, type MqttClient } from 'mqtt';
import { acceptAnyBytesAsPong } from '../../src/protocol/keepalive.ts';

const PROXY_MS = 30_000;
const NOT_AUTHORIZED = 5;
const TLS_PORTS: Record<string, string> = { 'mqtts:': '8883', 'wss:': '443' };
const CLOCK_ERRORS = ['CERT_NOT_YET_VALID', 'CERT_HAS_EXPIRED'];
const UNREACHABLE = ['ECONNREFUSED', 'ENOTFOUND', 'EHOSTUNREACH', 'ETIMEDOUT'];
const TRUST_ERRORS = /SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)|CERT_SIGNATURE_FAILURE/;

/** The way to the gateway. */
export interface Route {
  url: string;
  tls?: ConnectionOptions;
  /** An HTTP proxy. Only TLS goes through one. */
  proxy?: URL;
}

/**
 * Resolves to a socket that leads to `hostPort`. No error quotes the proxy's password. Node.js speaks the CONNECT:
 * the proxy libraries are HTTP agents, and MQTT needs the bare socket.
 */
async function tunnel(proxy: URL, hostPort: string, signal: AbortSignal): Promise<Socket> {
  const login = [proxy.username, proxy.password].map(decodeURIComponent).join(':');
  const headers = {
    host: hostPort,
    ...(proxy.username && { 'proxy-authorization': `Basic ${Buffer.from(login).toString('base64')}` }),
  };
  const options = { method: 'CONNECT', path: hostPort, headers, agent: false, timeout: PROXY_MS, signal };
  const request = (proxy.protocol === 'https:' ? https : http).request(proxy.origin, options);
  request.on('timeout', () => request.destroy(new Error('no answer'))).on('error', () => {});
  try {
    const [{ statusCode }, socket] = (await once(request.end(), 'connect')) as [http.IncomingMessage, Socket];
    if (statusCode === 200) return socket.setTimeout(0).setNoDelay(true);
    socket.destroy();
    throw new Error(`status ${statusCode}`);
  } catch (cause) {
    throw new Error(
      `the proxy ${proxy.host} does not connect us to ${hostPort}: ${(cause as Error).message}`,
      { cause },
    );
  }
}

/** A client for one connection, which is under way. */
export async function dial(
  { url, tls, proxy }: Route,
  options: IClientOptions,
  signal: AbortSignal,
): Promise<MqttClient> {
  const { protocol, hostname, port } = new URL(url);
  const usualPort = TLS_PORTS[protocol];
  const socket =
    proxy && usualPort ? await tunnel(proxy, `${hostname}:${port || usualPort}`, signal) : undefined;
  const transport = usualPort ? { ...tls, socket } : {};
  const client = mqtt.connect(url, {
    ...options,
    ...(protocol === 'wss:' ? { wsOptions: transport } : transport),
    protocolVersion: 4,
    reconnectPeriod: 0,
    // The cache of encoded numbers costs megabytes, and saves nothing at our rates.
    writeCache: false,
  } as IClientOptions);
  (client.stream as Partial<Socket>).setNoDelay?.(true);
  acceptAnyBytesAsPong(client);
  // mqtt.js keeps some of its stream's errors to itself.
  client.stream.on('error', (error) => client.emit('error', error));
  return client.on('error', () => {});
}

export function isRefusal(error: Error): boolean {
  return 'code' in error && error.code === NOT_AUTHORIZED;
}

export function isDistrust(error: unknown): boolean {
  return TRUST_ERRORS.test(String((error as { code?: unknown } | undefined)?.code));
}

/** For the device's log. */
export function describeFailure({ code, message, name }: Error & { code?: unknown }): string {
  if (CLOCK_ERRORS.includes(String(code)))
    return `the gateway's ${message} by this device's clock, which says ${new Date().toISOString()}; if that is wrong, set it`;
  if (isDistrust({ code }))
    return `the gateway's certificate is not from the CA that this device trusts (${message}); with a password, --ca-file takes what "motelet ca show" prints`;
  if (code === 'EPROTO' || code === 'ERR_SSL_WRONG_VERSION_NUMBER')
    return "that port does not speak TLS; check the gateway's address";
  if (UNREACHABLE.includes(String(code)))
    return `${message || String(code)}; check the gateway's address, and that it runs`;
  return message || (typeof code === 'string' ? code : name);
}

export function describeLoginFailure(error: Error, device: string): string {
  return isRefusal(error)
    ? `the login was refused; see kubectl describe edgedevice for ${device}`
    : describeFailure(error);
}
