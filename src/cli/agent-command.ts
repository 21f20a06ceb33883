import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Command, InvalidArgumentError, Option } from 'commander';
import type { AgentOptions } from '../../devices/agent/agent.ts';
import type { ExtInfoRule } from '../../devices/agent/ext-info.ts';
import { parseDiscoveryRule, type DiscoveryRule } from '../../devices/agent/peripherals/discovery.ts';
import { DRIVER_NAMES } from '../../devices/agent/peripherals/drivers.ts';
import { Bundles } from '../../devices/agent/upgrade/bundles.ts';
import { runUpgradable } from '../../devices/agent/upgrade/upgrades.ts';
import { ALLOW_WORDS, type AllowWord } from '../protocol/vocabulary.ts';
import { divideUp, MILLI, ONE, parseQuantity } from '../resources/quantity.ts';
import type { CredentialFlags } from './agent-credentials.ts';
import {
  allowWord,
  checkedMqttUrl,
  defaultStateDirectory,
  deviceName,
  durationOption,
  invalid,
  listOf,
} from './flags.ts';
import { SERVICE } from './service-unit.ts';
import { stopSignal } from './stop-signal.ts';
import { VERSION } from './version.ts';

interface AgentFlags extends CredentialFlags {
  config?: string;
  allow?: AllowWord[];
  stateDir?: string;
  workDir: string;
  engine?: string;
  peripheralDriver?: string[];
  peripheralPath?: string[];
  peripheralHost?: string[];
  peripheralProgram?: [string, string[]][];
  discover?: DiscoveryRule[];
  reserve?: [string, number][];
  parkCommand?: string;
  wakeCommand?: string;
  ephemeral?: boolean;
  install?: boolean;
  installRoot?: string;
  keepalive: number;
}

function deviceKey(text: string): string {
  return /^[a-z0-9-]+\/[a-z0-9.-]+$/.test(text) ? text : invalid('NAMESPACE/NAME, such as edge/pi-1');
}

function socketPath(text: string): string {
  const path = text.replace(/^unix:\/\//, '');
  return path && !path.includes('://')
    ? resolve(path)
    : invalid('the path of a Unix socket, such as /run/podman/podman.sock');
}

function driverName(text: string): string {
  return (DRIVER_NAMES as readonly string[]).includes(text)
    ? text
    : invalid(`one of: ${DRIVER_NAMES.join(', ')}`);
}

function absolutePath(text: string): string {
  return text.startsWith('/') ? text : invalid('an absolute path, such as /dev/ttyUSB*');
}

function driverProgram(text: string): [string, string[]] {
  const [, name, command] = /^([\w.-]+)=\s*(\S.*)$/.exec(text) ?? [];
  return name && command
    ? [name, command.split(/\s+/)]
    : invalid('NAME=COMMAND, such as meter=/usr/local/bin/read-meter');
}

function discoveryRule(text: string): DiscoveryRule {
  try {
    return parseDiscoveryRule(text);
  } catch (error) {
    throw new InvalidArgumentError((error as Error).message);
  }
}

const RESERVABLE = new Map([
  ['cpu', 'cpuMillis'],
  ['memory', 'memoryBytes'],
  ['ephemeral-storage', 'storageBytes'],
]);

/** The field of the protocol's Reserved, and its value. */
function reservation(text: string): [string, number] {
  const [, resource = '', quantity] = /^([^=]*)=(.*)$/.exec(text) ?? [];
  const field = RESERVABLE.get(resource);
  const amount = Number(divideUp(parseQuantity(quantity), resource === 'cpu' ? MILLI : ONE));
  return field && Number.isSafeInteger(amount) && (amount > 0 || quantity === '0')
    ? [field, amount]
    : invalid('cpu, memory or ephemeral-storage with a quantity, such as memory=256Mi');
}

export function agentCommand(): Command {
  return new Command('agent')
    .description('Run on a device: connect it to a gateway')
    .option('--install', 'join, and run as a systemd service with these flags from now on')
    .addOption(
      new Option(
        '--install-root <directory>',
        'install into the system that is mounted there, and start nothing',
      ).implies({ install: true }),
    )
    .option('--config <file>', 'a YAML file with these flags and extInfo; flags and variables override it')
    .option('--join <token>', 'enrol with this token, or that in @FILE; not needed once it has joined')
    .option('--name <name>', 'the name to ask for when it joins (default: its host name)', deviceName)
    .option(
      '--url <url>',
      "the gateway: mqtts://, wss://, mqtt:// or ws:// (default: the token's)",
      checkedMqttUrl,
    )
    .option('--device <namespace/name>', 'its EdgeDevice, if it has a password', deviceKey)
    .option('--password-file <file>', "holds the device's password")
    .option(
      '--allow <words>',
      `what the cluster may do here, from: ${ALLOW_WORDS.join(', ')}`,
      listOf(allowWord),
    )
    .option(
      '--state-dir <directory>',
      'where it keeps its state (default: /var/lib/motelet/agent, or under ~/.local/state)',
    )
    .option('--work-dir <directory>', "where its pods' working directories are made", '/var/tmp')
    .option(
      '--engine <socket>',
      "Podman's or Docker's socket, for --allow containers (default: the first that answers)",
      socketPath,
    )
    .option(
      '--peripheral-driver <name>',
      'a driver that peripherals may use (repeatable; default: all)',
      listOf(driverName),
    )
    .option(
      '--peripheral-path <glob>',
      'files and device files that they may use (repeatable; default: none)',
      listOf(absolutePath),
    )
    .option(
      '--peripheral-host <host>',
      'a name, address or range that they may dial, with :PORT or any (repeatable; default: none)',
      listOf(String),
    )
    .option(
      '--peripheral-program <name=command>',
      'a driver program that they may name (repeatable)',
      listOf(driverProgram),
    )
    .option(
      '--discover <class=rule>',
      'makes a Peripheral of each match: serial, serial:VID:PID, usb:VID:PID or a path such as /dev/video* (repeatable)',
      listOf(discoveryRule),
    )
    .option(
      '--reserve <resource=quantity>',
      'cpu, memory or ephemeral-storage that pods cannot request (repeatable)',
      listOf(reservation),
    )
    .option('--park-command <script>', 'a shell command to run when its pool parks it')
    .option('--wake-command <script>', 'one to run when its pool wakes it, before it takes pods')
    .option('--ephemeral', 'kill and forget its pods when it exits, as for a demo')
    .option(
      '--ca-file <file>',
      "the authority that signed the gateway's certificate (default: Node.js's own list)",
    )
    .option('--proxy <url>', 'an HTTP proxy for mqtts and wss (default: HTTPS_PROXY, with NO_PROXY)')
    .option('--topic-namespace <prefix>', 'if the EdgeDevice has its own')
    .addOption(
      durationOption('--keepalive <duration>', 'the time between pings', {
        least: '1s',
        usual: '90s',
        most: '18h',
      }),
    )
    .addHelpText('after', '\nExample:\n  sudo motelet agent --install --join TOKEN --allow host,exec,upgrade')
    .action((_, command: Command) => startAgent(command));
}

/** Fills in the flags that were not given from the config file, and returns the file's ext info. */
async function applyConfigFile(command: Command, path: string): Promise<ExtInfoRule[]> {
  const { readConfigFile } = await import('../../devices/agent/config-file.ts');
  const options = new Map(command.options.map((option) => [option.attributeName(), option]));
  for (const name of ['config', 'ephemeral', 'install', 'installRoot']) options.delete(name);
  const { flags, extInfo } = readConfigFile(path, [...options.keys()]);
  for (const [name, { value, place }] of flags) {
    try {
      const parsed = options.get(name)?.parseArg?.<unknown>(value, undefined) ?? value;
      if ((command.getOptionValueSource(name) ?? 'default') === 'default')
        command.setOptionValue(name, parsed);
    } catch (cause) {
      throw new Error(`${place}: ${name} cannot be "${value}". ${(cause as Error).message}`, { cause });
    }
  }
  return extInfo;
}

async function startAgent(command: Command): Promise<void> {
  const { install, installRoot = '/', config: given } = command.opts<AgentFlags>();
  const installed = join(installRoot, SERVICE.config);
  const config = given ?? (install && existsSync(installed) ? installed : undefined);
  command.setOptionValue('config', config);
  const extInfo = config ? await applyConfigFile(command, config) : [];
  const flags = command.opts<AgentFlags>();
  const { credentialsFrom, required } = await import('./agent-credentials.ts');
  const allow = required(
    flags.allow,
    '--allow is missing: say what the cluster may do here, such as --allow host,exec',
  );
  const [ownFile, signal] = [fileURLToPath(import.meta.url), stopSignal()];
  if (install) return (await import('./agent-install.ts')).installAgent(command, ownFile, signal);
  const stateDirectory = resolve(flags.stateDir ?? defaultStateDirectory('agent'));
  const peripheralRules = {
    drivers: flags.peripheralDriver,
    paths: flags.peripheralPath ?? [],
    hosts: flags.peripheralHost ?? [],
    programs: Object.fromEntries(flags.peripheralProgram ?? []),
    discover: flags.discover ?? [],
  };
  const options = {
    peripheralRules,
    engine: flags.engine,
    ephemeral: flags.ephemeral ?? false,
    version: VERSION,
    stateDirectory,
    workDirectory: resolve(flags.workDir),
    allow,
    extInfo,
    standby: { park: flags.parkCommand, wake: flags.wakeCommand },
    reserved: flags.reserve && Object.fromEntries(flags.reserve),
  };
  const { runAgent } = await import('../../devices/agent/agent.ts');
  // Anew for each run: an agent that was on trial may have been given another certificate.
  const uplink = (): AgentOptions['uplink'] => ({
    credentials: credentialsFrom(flags, stateDirectory),
    keepaliveSeconds: Math.round(flags.keepalive / 1000),
  });
  await runUpgradable(
    new Bundles(stateDirectory, ownFile),
    (upgrading, until) => runAgent({ ...options, uplink: uplink() }, upgrading, until),
    signal,
  );
}
