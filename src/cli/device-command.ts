import { Command } from 'commander';
import type { DeviceAddFlags } from './device-add.ts';
import { label, listOf, namespaceName, outputOption, withClusterFlags } from './flags.ts';

function addCommand(): Command {
  return withClusterFlags(new Command('add'), "the device's namespace")
    .description('Register a device, and print its password once')
    .argument('<name>', 'the name of the EdgeDevice, and by default of its Node')
    .option('--label <key=value>', 'a label for its Node (repeatable)', listOf(label))
    .option('--node-name <name>', 'another name for its Node')
    .option('--topic-namespace <prefix>', 'another prefix for its topics than motelet/<namespace>/<name>')
    .option(
      '--allow-namespace <name>',
      'another namespace whose pods it may run (repeatable)',
      listOf(namespaceName),
    )
    .option('--password-file <file>', 'use this password instead of a generated one; - for standard input')
    .addOption(outputOption())
    .addHelpText('after', '\nExample:\n  motelet device add pi-1 -n edge --label site=north')
    .action(async (name: string, flags: DeviceAddFlags) =>
      (await import('./device-add.ts')).addDevice(name, flags),
    );
}

export function deviceCommand(): Command {
  return new Command('device').description('Manage devices').addCommand(addCommand());
}
