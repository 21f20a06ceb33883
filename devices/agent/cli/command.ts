import { resolve } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { parseHostRule } from '../peripherals/allowed-hosts.ts';
import { parsePathRule } from '../peripherals/allowed-paths.ts';
import { parseDiscoveryRule } from '../peripherals/discovery.ts';
import { DRIVER_NAMES } from '../peripherals/drivers.ts';
import { ALLOWED_FEATURES } from '../../../src/protocol/vocabulary.ts';
import { divideUp, MILLI, ONE, parseQuantity } from '../../../src/resources/quantity.ts';
import { startAgent } from './start.ts';
import { invalid, durationOption, listOf, ChoicesOption } from '../../../src/command-line/flag-values.ts';
import { checkedMqttUrl } from '../../../src/command-line/address-values.ts';
import { deviceName } from '../../../src/command-line/resource-values.ts';

function deviceKey(text: string): string {
  return /^[a-z0-9-]+\/[a-z0-9.-]+$/.test(text) ? text : invalid('NAMESPACE/NAME, such as edge/pi-1');
}

function socketPath(text: string): string {
  const path = text.replace(/^unix:\/\//, '');
  return path && !path.includes('://')
    ? resolve(path)
    : invalid('the path of a Unix socket, such as /run/podman/podman.sock');
}

function accountName(text: string): string {
  if (/^(root|0+)$/.test(text)) invalid('another than root, which takes --allow privileged');
  return /^[^\s:-][^\s:]*$/.test(text) ? text : invalid('a name or a number, such as dialout or 1000');
}

function driverProgram(text: string): [string, string[]] {
  const [, name, command] = /^([\w.-]+)=\s*(\S.*)$/.exec(text) ?? [];
  return name && command
    ? [name, command.split(/\s+/)]
    : invalid('NAME=COMMAND, such as meter=/usr/local/bin/read-meter');
}

/** So that a malformed rule is refused with the flags, and never installed. */
function parsedBy<T>(parse: (text: string) => T): (text: string) => T {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError((error as Error).message);
    }
  };
}

function checkedBy(parse: (text: string) => unknown): (text: string) => string {
  return parsedBy((text) => {
    parse(text);
    return text;
  });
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
    .option(
      '--join <token>',
      'enrol with the token in @FILE, or the token itself, which other users can then see; not needed once it has joined',
    )
    .option('--name <name>', 'the name to ask for when it joins (default: its host name)', deviceName)
    .option(
      '--url <url>',
      "the gateway: mqtts://, wss://, mqtt:// or ws:// (default: the token's)",
      checkedMqttUrl,
    )
    .option('--device <namespace/name>', 'its EdgeDevice, if it has a password', deviceKey)
    .option('--password-file <file>', "holds the device's password")
    .addOption(
      new ChoicesOption(
        '--allow <features>',
        `what the cluster may do here, from: ${ALLOWED_FEATURES.join(', ')}. Each of exec, upgrade, privileged and host-path amounts to root, if the agent or its engine runs as root. With host, a root agent gives each pod a user of its own; any other agent's pods run as its user, and so can read its key and each other's Secrets`,
        ALLOWED_FEATURES,
      ),
    )
    .option(
      '--allow-user <name>',
      'an account, or a uid, that process pods may run as, with all that it can do, sudo included (repeatable; default: none)',
      listOf(accountName),
    )
    .option(
      '--allow-group <name>',
      'a group, or a gid, that they may be in, such as dialout (repeatable; default: none)',
      listOf(accountName),
    )
    .option(
      '--state-dir <directory>',
      'where it keeps its state (default: /var/lib/motelet/agent, or under ~/.local/state)',
    )
    .option(
      '--work-dir <directory>',
      "where its pods' working directories are made (default: /var/lib/motelet-pods for root, else in --state-dir)",
    )
    .option(
      '--engine <socket>',
      "Podman's or Docker's socket, for --allow containers (default: the first that answers)",
      socketPath,
    )
    .addOption(
      new ChoicesOption(
        '--peripheral-driver <name>',
        'a driver that peripherals may use (repeatable; default: all)',
        DRIVER_NAMES,
      ),
    )
    .option(
      '--peripheral-path <glob>',
      'files and device files that they may use (repeatable; default: none)',
      listOf(checkedBy(parsePathRule)),
    )
    .option(
      '--peripheral-host <host>',
      'a name, address or range that they may dial, with :PORT or any (repeatable; default: none)',
      listOf(checkedBy(parseHostRule)),
    )
    .option(
      '--peripheral-program <name=command>',
      'a driver program that they may name (repeatable)',
      listOf(driverProgram),
    )
    .option(
      '--discover <class=rule>',
      'makes a Peripheral of each match: serial, serial:VID:PID, usb:VID:PID or a path such as /dev/video* (repeatable)',
      listOf(parsedBy(parseDiscoveryRule)),
    )
    .option(
      '--reserve <resource=quantity>',
      'cpu, memory or ephemeral-storage that pods cannot request (repeatable)',
      listOf(reservation),
    )
    .option('--park-command <script>', 'a shell command to run when its pool parks it')
    .option('--wake-command <script>', 'one to run when its pool wakes it, before it takes pods')
    .option('--ephemeral', 'kill and forget its pods when it exits, as for a demo')
    .option('--ca-file <file>', "the CA that signed the gateway's certificate (default: Node.js's own list)")
    .option('--proxy <url>', 'an HTTP proxy for mqtts and wss (default: HTTPS_PROXY, with NO_PROXY)')
    .option('--topic-namespace <prefix>', 'if the EdgeDevice has its own')
    .addOption(
      durationOption('--keepalive <duration>', 'the time between pings', {
        min: '1s',
        default: '90s',
        max: '18h',
      }),
    )
    .addHelpText(
      'after',
      '\nExamples:\n  sudo motelet agent --install --join @join-token --allow host,exec,upgrade\n  sudo node motelet-agent.mjs --install --join @join-token --allow host,exec,upgrade',
    )
    .action((_, command: Command) => startAgent(command));
}
