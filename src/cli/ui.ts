import { Command, Option } from 'commander';
import { isLoopback } from '../protocol/ip-range.ts';
import type { UiFlags } from '../dashboard/ui.ts';
import { invalid } from '../command-line/flag-values.ts';
import { type HostPort, hostPort } from '../command-line/address-values.ts';
import { withClusterFlags } from '../command-line/cluster-flags.ts';

const DEFAULT_ADDRESS = '127.0.0.1:8780';

function loopbackAddress(text: string): HostPort {
  const address = hostPort(text);
  return isLoopback(address.host)
    ? address
    : invalid(`a loopback address such as ${DEFAULT_ADDRESS}, since it has no TLS; from afar, use ssh -L`);
}

export function uiCommand(): Command {
  return withClusterFlags(new Command('ui'), "the devices' namespace")
    .description('Serve a live, read-only dashboard on this machine, until Ctrl-C')
    .option('-A, --all-namespaces', 'the devices of every namespace')
    .addOption(
      new Option('--listen <host:port>', 'a loopback address; port 0 takes any that is free')
        .argParser(loopbackAddress)
        .default(hostPort(DEFAULT_ADDRESS), DEFAULT_ADDRESS),
    )
    .option(
      '--state-dir <path>',
      'keeps its secret (default: ~/.local/state/motelet/ui; for root, /var/lib/motelet/ui)',
    )
    .addHelpText('after', '\nExample:\n  motelet ui -n edge')
    .action(async (flags: UiFlags) => (await import('../dashboard/ui.ts')).runUi(flags));
}
