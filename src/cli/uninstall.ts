import { Command } from 'commander';
import type { UninstallFlags } from '../admin/uninstall.ts';
import { listOf } from '../command-line/flag-values.ts';
import { namespaceName } from '../command-line/resource-values.ts';
import { withClusterFlags } from '../command-line/cluster-flags.ts';
import { outputOption } from '../command-line/output.ts';

export function uninstallCommand(): Command {
  return withClusterFlags(new Command('uninstall'), "the gateway's own namespace (default: motelet-system)")
    .description("Once the gateways have stopped, remove their Nodes, those Nodes' pods and all finalizers")
    .option('--namespaces <names>', 'only for these, as the gateway had it', listOf(namespaceName))
    .addOption(outputOption())
    .addHelpText(
      'after',
      '\nThe Helm chart runs this by itself. EdgeDevices and the CA stay, so that devices can return.\n\nExample:\n  motelet uninstall -n motelet-system',
    )
    .action(async (flags: UninstallFlags) => (await import('../admin/uninstall.ts')).uninstall(flags));
}
