import { Command } from 'commander';
import { selectorFrom } from '../command-line/label-selector.ts';
import type { StatusFlags } from '../admin/status.ts';
import { deviceName } from '../command-line/resource-values.ts';
import { withClusterFlags } from '../command-line/cluster-flags.ts';
import { outputOption } from '../command-line/output.ts';

export function statusCommand(): Command {
  return withClusterFlags(new Command('status'), "the devices' namespace")
    .description('Show the fleet on one screen; with a name, why that device is as it is')
    .argument('[name]', 'an EdgeDevice', deviceName)
    .option('-A, --all-namespaces', 'the devices of every namespace')
    .option('-l, --selector <selector>', "over the devices' Node labels, as kubectl takes it", selectorFrom)
    .addOption(outputOption())
    .addHelpText('after', '\nExample:\n  motelet status -n edge\n  motelet status pi-1 -n edge')
    .action(async (name: string | undefined, flags: StatusFlags) =>
      (await import('../admin/status.ts')).showStatus(name, flags),
    );
}
