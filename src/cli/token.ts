import { Command, Option } from 'commander';
import {
  count,
  deviceName,
  durationOption,
  gatewayNamespaceOption,
  invalid,
  label,
  listOf,
  mqttUrl,
  outputOption,
  withClusterFlags,
  withDutyFlags,
} from '../command-line/flags.ts';
import type { TokenCreateFlags } from '../admin/token-create.ts';

function secureUrl(text: string): string {
  return ['mqtts', 'wss'].includes(mqttUrl(text).scheme)
    ? text
    : invalid('an mqtts:// or wss:// URL; joining takes TLS');
}

function createCommand(): Command {
  return withClusterFlags(withDutyFlags(new Command('create')), 'the namespace that devices join')
    .description('Make a token with which devices enrol, and print it once')
    .requiredOption('--url <url>', 'where devices dial: mqtts:// or wss://', secureUrl)
    .addOption(
      durationOption('--ttl <duration>', 'how long it is valid', {
        least: '1s',
        usual: '24h',
        most: '8760h',
      }),
    )
    .option('--uses <count>', 'how many devices may join with it', count(1, 1_000_000), 1)
    .option('--label <key=value>', 'a label for their Nodes (repeatable)', listOf(label))
    .addOption(
      new Option('--peer', 'it is for another cluster, to offer capacity with "motelet share"').conflicts([
        'role',
        'spec',
      ]),
    )
    .option('--manual-approval', 'each device waits for "motelet device approve"')
    .option('--replace <name>', 'new hardware takes over this device, whose credentials then end', deviceName)
    .addOption(gatewayNamespaceOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      '\nExample:\n  motelet token create --url mqtts://gateway.example.com -n edge --uses 20 --label site=north',
    )
    .action(async (flags: TokenCreateFlags) => (await import('../admin/token-create.ts')).createToken(flags));
}

export function tokenCommand(): Command {
  return new Command('token')
    .description('Manage join tokens; "kubectl get jointokens" lists them')
    .addCommand(createCommand());
}
