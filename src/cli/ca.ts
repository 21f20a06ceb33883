import { Command } from 'commander';
import type { CaFlags } from '../admin/ca.ts';
import { GATEWAY_NAMESPACE } from '../resources/names.ts';
import { withClusterFlags } from '../command-line/cluster-flags.ts';
import { outputOption } from '../command-line/output.ts';

function subcommand(name: string): Command {
  return withClusterFlags(
    new Command(name),
    `the gateway's namespace (default: ${GATEWAY_NAMESPACE})`,
  ).addOption(outputOption());
}

export function caCommand(): Command {
  const show = subcommand('show')
    .description("Print the CA's certificate, for clients that log in with a password")
    .addHelpText('after', '\nExample:\n  motelet ca show > ca.crt')
    .action(async (flags: CaFlags) => (await import('../admin/ca.ts')).showCa(flags));
  const rotate = subcommand('rotate')
    .description('Replace the CA. Devices move over by themselves, also those that are away')
    .option('--ca-cert <file>', 'the new CA, in PEM (default: one is made)')
    .option('--ca-key <file>', 'its private key')
    .option('--force', 'go on although the oldest CA is then dropped')
    .addHelpText('after', '\nExample:\n  motelet ca rotate')
    .action(async (flags: CaFlags) => (await import('../admin/ca.ts')).rotateCa(flags));
  return new Command('ca')
    .description("Manage the gateway's certificate authority")
    .addCommand(show)
    .addCommand(rotate);
}
