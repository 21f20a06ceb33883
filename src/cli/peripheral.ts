import { Command } from 'commander';
import type { PeripheralRunFlags } from '../admin/peripheral-run.ts';
import { withClusterFlags } from '../command-line/cluster-flags.ts';
import { outputOption } from '../command-line/output.ts';

export function peripheralCommand(): Command {
  const run = withClusterFlags(new Command('run'), "the peripheral's namespace")
    .description(
      "Perform one of a peripheral's operations, and print its result. It takes the permission to exec in the device's host pod",
    )
    .argument('<name>', 'the Peripheral')
    .argument('<operation>', 'one of its spec.operations')
    .argument('[data]', 'text for the operation, such as a value to write')
    .addOption(outputOption())
    .addHelpText('after', '\nExample:\n  motelet peripheral run boiler reset -n edge')
    .action(async (name: string, operation: string, data: string | undefined, flags: PeripheralRunFlags) =>
      (await import('../admin/peripheral-run.ts')).runOperation(
        name,
        data === undefined ? [operation] : [operation, data],
        flags,
      ),
    );
  return new Command('peripheral')
    .description('Use peripherals; "kubectl get peripherals" lists them')
    .addCommand(run);
}
