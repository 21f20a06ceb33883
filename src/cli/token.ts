import { Command, Option } from 'commander';
import type { TokenCreateFlags } from '../admin/token-create.ts';
import { invalid, count, durationOption, listOf } from '../command-line/flag-values.ts';
import { mqttUrl } from '../command-line/address-values.ts';
import { deviceName, label } from '../command-line/resource-values.ts';
import { withClusterFlags, gatewayNamespaceOption } from '../command-line/cluster-flags.ts';
import { withRoleFlags } from '../command-line/role-flags.ts';
import { outputOption } from '../command-line/output.ts';

function secureUrl(text: string): string {
  return ['mqtts', 'wss'].includes(mqttUrl(text).scheme)
    ? text
    : invalid('an mqtts:// or wss:// URL; joining takes TLS');
}

function createCommand(): Command {
  return withClusterFlags(withRoleFlags(new Command('create')), 'the namespace that devices join')
    .description('Make a token with which devices enrol, and print it once')
    .requiredOption('--url <url>', 'where devices dial: mqtts:// or wss://', secureUrl)
    .addOption(
      durationOption('--ttl <duration>', 'how long it is valid', {
        min: '1s',
        default: '24h',
        max: '8760h',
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
