import { Command, Option } from 'commander';
import type { SimulateFlags } from '../admin/simulate.ts';
import { invalid, count, listOf } from '../command-line/flag-values.ts';
import { checkedMqttUrl } from '../command-line/address-values.ts';
import { label } from '../command-line/resource-values.ts';
import { withClusterFlags } from '../command-line/cluster-flags.ts';

function prefix(text: string): string {
  return /^[a-z0-9][-a-z0-9]{0,49}$/.test(text) ? text : invalid('up to 50 of a-z, 0-9 and "-"');
}

export function simulateCommand(): Command {
  return withClusterFlags(new Command('simulate'), 'the namespace for the devices')
    .description('Register and connect simulated devices, which run nothing; remove them on exit')
    .requiredOption('--url <url>', 'where the gateway listens', checkedMqttUrl)
    .option('--devices <count>', 'how many', count(1, 50_000), 10)
    .option('--prefix <name>', 'the start of their names', prefix, 'sim')
    .option('--label <key=value>', 'a label for their Nodes (repeatable)', listOf(label))
    .option('--ca-file <file>', "the CA that signed the gateway's certificate")
    .option('--basic', 'make them basic devices, which leave running their pods to the gateway')
    .addOption(new Option('--tasmota', 'make them Tasmota plugs with a power meter').conflicts('basic'))
    .option('--verbose', 'print a line whenever one starts a container')
    .option('--keep', 'leave the EdgeDevices in the cluster on exit')
    .addHelpText('after', '\nExample:\n  motelet simulate --url mqtt://127.0.0.1:1883 --devices 500')
    .action(async (flags: SimulateFlags) => (await import('../admin/simulate.ts')).simulate(flags));
}
