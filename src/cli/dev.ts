import { Command } from 'commander';
import type { DevFlags } from '../dev/demo/demo.ts';
import { count } from '../command-line/flag-values.ts';

export function devCommand(): Command {
  return new Command('dev')
    .description('Run a local cluster, a gateway and devices, until Ctrl-C')
    .option('--devices <count>', 'how many agents to start', count(1, 50), 3)
    .option('--directory <directory>', 'for its kubeconfig, logs and state', '.motelet')
    .addHelpText('after', '\nExample:\n  motelet dev --devices 5')
    .action(async (flags: DevFlags) => (await import('../dev/demo/demo.ts')).runDemo(flags));
}
