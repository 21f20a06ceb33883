import { Command } from 'commander';
import { DNS_NAME_PATTERN } from '../resources/names.ts';
import type { Account, DoctorFlags } from '../doctor/check-context.ts';
import { invalid, durationOption, listOf } from '../command-line/flag-values.ts';
import { namespaceName } from '../command-line/resource-values.ts';
import { withClusterFlags, gatewayNamespaceOption } from '../command-line/cluster-flags.ts';
import { outputOption } from '../command-line/output.ts';

function account(text: string): Account {
  const [, namespace, name = ''] = /^(?:([^/]+)\/)?([^/]+)$/.exec(text) ?? [];
  if (!DNS_NAME_PATTERN.test(name)) invalid('NAME or NAMESPACE/NAME, such as motelet-system/motelet-gateway');
  return { namespace: namespace && namespaceName(namespace), name };
}

export function doctorCommand(): Command {
  return withClusterFlags(new Command('doctor'), "look only at this namespace's devices (default: all)")
    .description('Check the cluster and the gateway, and print how to fix what is wrong. It changes nothing')
    .addOption(gatewayNamespaceOption())
    .option(
      '--service-account <[namespace/]name>',
      "the gateway's (default: motelet-gateway, in its namespace)",
      account,
    )
    .option('--namespaces <names>', 'those that the gateway is confined to, if it is', listOf(namespaceName))
    .addOption(
      durationOption('--timeout <duration>', 'how long a kubelet port has to answer', {
        min: '100ms',
        default: '5s',
        max: '1m',
      }),
    )
    .addOption(outputOption())
    .addHelpText(
      'after',
      '\nIt exits with 1 if a check fails.\n\nExample:\n  motelet doctor\n  motelet doctor --namespaces edge,lab -o json',
    )
    .action(async (flags: DoctorFlags) => (await import('../doctor/doctor.ts')).runDoctor(flags));
}
