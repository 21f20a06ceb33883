import { isIP } from 'node:net';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { InvalidArgumentError, Option, type Command } from 'commander';
import { isOfferable } from '../resources/offer-check.ts';
import { hostOf } from '../formats/url-host.ts';
import { parseDuration } from '../resources/duration.ts';
import {
  DNS_LABEL_PATTERN,
  GATEWAY_NAMESPACE,
  isDeviceName,
  isLabelValue,
  isQualifiedName,
} from '../resources/names.ts';
import { isTenantsKey } from '../resources/node-keys.ts';
import { PRICE_PATTERN } from '../resources/quantity.ts';

const MQTT_PORTS = { mqtt: 1883, mqtts: 8883, ws: 80, wss: 443 };

export interface ClusterFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
}

export interface DutyFlags {
  role?: string[];
  spec?: string;
}

export interface HostPort {
  host: string;
  port: number;
}

export function invalid(expectation: string): never {
  throw new InvalidArgumentError(`Expected ${expectation}`);
}

export function withClusterFlags(command: Command, namespaceHelp: string): Command {
  return command
    .option(
      '--kubeconfig <file>',
      "the kubeconfig (default: KUBECONFIG, ~/.kube/config, or the pod's account)",
    )
    .option('--context <name>', 'the context to use from the kubeconfig')
    .option('-n, --namespace <name>', namespaceHelp, namespaceName);
}

export function withDutyFlags(command: Command): Command {
  const role = (text: string): string =>
    DNS_LABEL_PATTERN.test(text) ? text : invalid('a role of a-z, 0-9 and "-", such as "camera"');
  return command
    .option('--role <name>', 'a role, which kubectl get nodes shows (repeatable)', listOf(role))
    .option('--spec <file>', 'a YAML file with roles, install and health, as in the spec of an EdgeDevice');
}

export function outputOption(): Option {
  return new Option('-o, --output <format>', 'print as JSON').choices(['json']);
}

export function namespaceName(text: string): string {
  return text.length <= 63 && DNS_LABEL_PATTERN.test(text)
    ? text
    : invalid('a namespace name, such as "edge"');
}

export function deviceName(text: string): string {
  return isDeviceName(text) ? text : invalid('a name of up to 63 of a-z, 0-9, "-" and "."');
}

export function gatewayNamespaceOption(): Option {
  return new Option('--gateway-namespace <name>', "the gateway's own namespace")
    .argParser(namespaceName)
    .default(GATEWAY_NAMESPACE);
}

export function count(least: number, most: number): (text: string) => number {
  return (text) => {
    const value = /^\d+$/.test(text) ? Number(text) : NaN;
    return value >= least && value <= most ? value : invalid(`a whole number from ${least} to ${most}`);
  };
}

/** Milliseconds. */
export function duration(least: string, most: string): (text: string) => number {
  return (text) => {
    const value = parseDuration(text);
    const fits = value >= parseDuration(least) && value <= parseDuration(most);
    return fits ? value : invalid(`a duration from ${least} to ${most}, with its unit`);
  };
}

export function durationOption(
  flags: string,
  help: string,
  range: { least: string; usual: string; most: string },
): Option {
  const parse = duration(range.least, range.most);
  return new Option(flags, help).argParser(parse).default(parse(range.usual), range.usual);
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

/** For a flag that may be repeated, or given a list with commas, as its variable must be. */
export function listOf<T>(parse: (text: string) => T): (text: string, earlier?: T[]) => T[] {
  return (text, earlier = []) => [...earlier, ...text.split(',').map((item) => parse(item.trim()))];
}

export function label(text: string): [string, string] {
  const [, key = '', value = ''] = /^(.*?)=(.*)$/s.exec(text) ?? [];
  if (!isQualifiedName(key) || !isLabelValue(value)) invalid('a Kubernetes label as KEY=VALUE');
  return isTenantsKey(key)
    ? [key, value]
    : invalid("a label that is not reserved for the cluster's own nodes");
}

export function price(text: string): [resource: string, price: string] {
  const [, name = '', amount = ''] = /^(.*?)=(.*)$/s.exec(text) ?? [];
  return isOfferable(name) && PRICE_PATTERN.test(amount)
    ? [name, amount]
    : invalid('a resource and its price for an hour, such as cpu=0.01 for a core or memory=0.002 for a GiB');
}

/** Takes any of its words, repeated or with commas. Completion offers them. */
export class WordsOption extends Option {
  readonly words: readonly string[];

  constructor(flags: string, help: string, words: readonly string[]) {
    super(flags, help);
    this.words = words;
    this.argParser(
      listOf((word) => (words.includes(word) ? word : invalid(`words from: ${words.join(', ')}`))),
    );
  }
}

export function defaultStateDirectory(role: 'gateway' | 'agent' | 'share' | 'ui'): string {
  const home = process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state');
  return join(process.getuid?.() === 0 ? '/var/lib' : home, 'motelet', role);
}
