import { Command } from 'commander';
import { deviceName, outputOption, withClusterFlags } from '../flags.ts';
import { selectorFrom } from '../label-selector.ts';
import type { StatusFlags } from './status.ts';

export function statusCommand(): Command {
  return withClusterFlags(new Command('status'), "the devices' namespace")
    .description('Show the fleet on one screen; with a name, why that device is as it is')
    .argument('[name]', 'an EdgeDevice', deviceName)
    .option('-A, --all-namespaces', 'the devices of every namespace')
    .option('-l, --selector <selector>', "over the devices' Node labels, as kubectl takes it", selectorFrom)
    .addOption(outputOption())
    .addHelpText('after', '\nExample:\n  motelet status -n edge\n  motelet status pi-1 -n edge')
    .action(async (name: string | undefined, flags: StatusFlags) =>
      (await import('./status.ts')).showStatus(name, flags),
    );
}
