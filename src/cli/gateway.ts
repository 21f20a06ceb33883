import { isIP } from 'node:net';
import { Command, Option } from 'commander';
import { ADDRESS_TYPES } from '../kube/address-type.ts';
import { parseRange } from '../protocol/ip-range.ts';
import { DNS_NAME_PATTERN } from '../resources/names.ts';
import { stopSignal } from '../command-line/stop-signal.ts';
import type { GatewayFlags } from '../gateway/settings.ts';
import { invalid, count, durationOption, listOf } from '../command-line/flag-values.ts';
import { ipAddress, hostPort, mqttUrl, checkedMqttUrl } from '../command-line/address-values.ts';
import { namespaceName, price } from '../command-line/resource-values.ts';
import { withClusterFlags } from '../command-line/cluster-flags.ts';

function addressOption(flags: string, help: string, fallback: string): Option {
  return new Option(flags, help).argParser(hostPort).default(hostPort(fallback), fallback);
}

function hostName(text: string): string {
  const name = text.toLowerCase();
  return isIP(name) || DNS_NAME_PATTERN.test(name.replace(/^\*\./, ''))
    ? name
    : invalid('a host name or an IP address');
}

function addressRange(text: string): string {
  return parseRange(text) ? text : invalid('an address or a range, such as 10.0.0.0/24');
}

function budget(text: string): GatewayFlags['cordonBudget'] {
  const [, percent, number] =
    /^(?:(100|\d\d?)%|(\d{1,9}))$/.exec(text) ?? invalid('a count, or a percentage such as 10%');
  return percent ? { percent: Number(percent) } : { count: Number(number) };
}

export function gatewayCommand(): Command {
  return withClusterFlags(new Command('gateway'), 'its own namespace (default: motelet-system)')
    .description('Run the gateway: the broker for devices, and the kubelet of their Nodes')
    .option(
      '--namespaces <names>',
      'serve only devices and pods in these (repeatable; default: all)',
      listOf(namespaceName),
    )
    .option(
      '--listen <url>',
      'where devices connect: mqtt://, mqtts://, ws:// or wss:// (repeatable; default: mqtt://127.0.0.1:1883)',
      listOf(mqttUrl),
    )
    .option(
      '--tls-cert <file>',
      'the certificate chain for mqtts and wss, in PEM (default: one from its own CA)',
    )
    .option('--tls-key <file>', 'its private key')
    .option(
      '--tls-name <host>',
      'a name or address for its own certificate, for devices with a password (repeatable)',
      listOf(hostName),
    )
    .addOption(
      durationOption('--cert-lifetime <duration>', 'of the certificates that its CA issues', {
        min: '5s',
        default: '2160h',
        max: '87600h',
      }),
    )
    .option(
      '--proxy-protocol-from <cidr>',
      'balancers that send the PROXY protocol, and must (repeatable)',
      listOf(addressRange),
    )
    .option(
      '--broker <url>',
      'an existing broker that devices connect to; there is then no default --listen',
      checkedMqttUrl,
    )
    .addOption(
      new Option('--broker-protocol <version>', 'the version of MQTT to speak to it')
        .choices(['3.1.1', '5'])
        .default('3.1.1'),
    )
    .option('--broker-username <name>', "the gateway's user there")
    .option('--broker-password-file <file>', "holds that user's password")
    .option(
      '--broker-ca-file <file>',
      "the CA that signed the broker's certificate (default: Node.js's own list)",
    )
    .option('--broker-cert <file>', "the gateway's client certificate")
    .option('--broker-key <file>', 'its private key')
    .option('--allow-plaintext', 'accept mqtt and ws beyond loopback')
    .addOption(
      addressOption('--kubelet <host:port>', 'where the API server reaches the kubelet API', '0.0.0.0:10250'),
    )
    .option(
      '--advertise-address <ip>',
      "the Nodes' address (default: that of --kubelet, or this machine's)",
      ipAddress,
    )
    .addOption(
      new Option(
        '--address-type <type>',
        'what Nodes call that address (default: InternalIP, but ExternalIP beside kindnet)',
      ).choices(ADDRESS_TYPES),
    )
    .option('--kubelet-cert <file>', "the kubelet API's certificate (default: self-signed)")
    .option('--kubelet-key <file>', 'its private key')
    .addOption(
      new Option(
        '--kubelet-csr <mode>',
        'get that certificate from the cluster; "approve" also approves the request',
      )
        .choices(['request', 'approve'])
        .conflicts(['kubeletCert', 'kubeletKey']),
    )
    .option('--autoscaler <host:port>', "serve the cluster autoscaler's externalgrpc provider", hostPort)
    .option('--autoscaler-cert <file>', 'the certificate for that, in PEM')
    .option('--autoscaler-key <file>', 'its private key')
    .option(
      '--autoscaler-client-ca <file>',
      "the CA that signs the autoscaler's certificate, and no one else's",
    )
    .addOption(addressOption('--http <host:port>', 'serves /healthz, /readyz and /metrics', '127.0.0.1:8080'))
    .option(
      '--state-dir <directory>',
      'for job logs (default: /var/lib/motelet/gateway, or under ~/.local/state)',
    )
    .addOption(
      durationOption('--lease-interval <duration>', "the time between renewals of a Node's Lease", {
        min: '200ms',
        default: '25s',
        max: '1h',
      }),
    )
    .addOption(
      durationOption(
        '--restart-grace <duration>',
        'how long devices have to return after the gateway starts',
        {
          min: '0s',
          default: '120s',
          max: '24h',
        },
      ),
    )
    .addOption(
      durationOption(
        '--failover-after <duration>',
        'how long a replica may be silent before the others take its place',
        { min: '2s', default: '10s', max: '5m' },
      ),
    )
    .addOption(
      durationOption(
        '--handover-time <duration>',
        'the most that a stopping replica takes to pass its devices to the others',
        { min: '0s', default: '20s', max: '1h' },
      ),
    )
    .addOption(
      new Option('--cordon-budget <count|percent>', 'how many devices may be cordoned automatically at once')
        .argParser(budget)
        .default(budget('10%'), '10%'),
    )
    .option(
      '--max-offers <count>',
      "how many other clusters' offers it accepts by itself",
      count(0, 1_000_000),
      5,
    )
    .option(
      '--max-price <resource=price>',
      'the most that it accepts by itself, as in cpu=0.01 (repeatable)',
      listOf(price),
    )
    .addOption(
      new Option('--log-level <level>', 'the least that is logged')
        .choices(['debug', 'info', 'warn', 'error'])
        .default('info'),
    )
    .addHelpText('after', '\nExample:\n  motelet gateway --listen mqtts://0.0.0.0:8883')
    .action(async (flags: GatewayFlags) => {
      const settings = (await import('../gateway/settings.ts')).settingsFrom(flags);
      const signal = stopSignal();
      await (await import('../gateway/gateway.ts')).runGateway(settings, signal);
    });
}
