import { Command, Option } from 'commander';
import type { DeviceFlags, RotatePasswordFlags } from '../admin/device-access.ts';
import type { DeviceAddFlags } from '../admin/device-add.ts';
import type { ImportFlags } from '../importer/import-devices.ts';
import { listOf } from '../command-line/flag-values.ts';
import { namespaceName, deviceName, label } from '../command-line/resource-values.ts';
import { withClusterFlags, gatewayNamespaceOption } from '../command-line/cluster-flags.ts';
import { withRoleFlags } from '../command-line/role-flags.ts';
import { outputOption } from '../command-line/output.ts';

function addCommand(): Command {
  return withClusterFlags(withRoleFlags(new Command('add')), "the device's namespace")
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
      (await import('../admin/device-add.ts')).addDevice(name, flags),
    );
}

function importCommand(): Command {
  return withClusterFlags(new Command('import'), 'the namespace of devices for which the file names none')
    .description(
      "Register the devices of a CSV inventory or of aranya's manifests, and print new passwords once",
    )
    .argument('<file>', 'CSV with a column "name", or YAML or JSON; - for standard input')
    .option('--dry-run', 'check the file and say what would change, but write nothing')
    .addOption(outputOption())
    .addHelpText(
      'after',
      `
Examples:
  motelet device import inventory.csv -n edge --dry-run
  kubectl get edgedevices.aranya.arhat.dev -A -o yaml | motelet device import - -o json > logins.json`,
    )
    .action(async (file: string, flags: ImportFlags) =>
      (await import('../importer/import-devices.ts')).importDevices(file, flags),
    );
}

function aboutOneDevice(name: string, description: string): Command {
  return withClusterFlags(new Command(name), "the device's namespace")
    .description(description)
    .argument('<name>', 'the name of the EdgeDevice', deviceName)
    .addOption(outputOption())
    .addHelpText('after', `\nExample:\n  motelet device ${name} pi-1 -n edge`);
}

export function deviceCommand(): Command {
  const approve = aboutOneDevice(
    'approve',
    'Let in a device that has joined, or whose EdgeDevice was deleted and made again',
  ).action(async (name: string, flags: DeviceFlags) =>
    (await import('../admin/device-access.ts')).approveDevice(name, flags),
  );
  const revoke = aboutOneDevice('revoke', "End a device's connection, and all its passwords and keys").action(
    async (name: string, flags: DeviceFlags) =>
      (await import('../admin/device-access.ts')).revokeDevice(name, flags),
  );
  const rotate = aboutOneDevice('rotate-password', 'Add a new password, and later retire the old ones')
    .option('--password-file <file>', 'use this password instead of a generated one; - for standard input')
    .addOption(new Option('--finish', 'retire all but the newest').conflicts('passwordFile'))
    .action(async (name: string, flags: RotatePasswordFlags) =>
      (await import('../admin/device-access.ts')).rotatePassword(name, flags),
    );
  const retry = aboutOneDevice('retry-install', "Run a device's install job again").action(
    async (name: string, flags: DeviceFlags) =>
      (await import('../admin/device-access.ts')).retryInstall(name, flags),
  );
  for (const command of [approve, revoke, rotate]) command.addOption(gatewayNamespaceOption());
  const device = new Command('device').description('Manage devices');
  for (const command of [addCommand(), importCommand(), approve, revoke, rotate, retry])
    device.addCommand(command);
  return device;
}
