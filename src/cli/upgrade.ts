import { Command, Option } from 'commander';
import { selectorFrom } from '../command-line/label-selector.ts';
import type { UpgradeFlags } from '../admin/upgrade/upgrade.ts';
import { invalid, count, durationOption } from '../command-line/flag-values.ts';
import { withClusterFlags } from '../command-line/cluster-flags.ts';
import { outputOption } from '../command-line/output.ts';

const HELP = `
Exit codes:
  0  every matching device has the bundle
  1  an upgrade failed
  2  nothing has failed, and some devices were passed over or not started; run it again later

Example:
  motelet upgrade -l site=north -n edge`;

function checksum(text: string): string {
  return /^[0-9a-f]{64}$/i.test(text) ? text.toLowerCase() : invalid('a SHA-256 in 64 hexadecimal digits');
}

export function upgradeCommand(): Command {
  return withClusterFlags(new Command('upgrade'), "the devices' namespace")
    .description("Replace devices' agents over their own links, canary first; pods keep running")
    .option('-l, --selector <selector>', "over the devices' Node labels, as kubectl takes it", selectorFrom)
    .addOption(new Option('--all', 'every device of the namespace').conflicts('selector'))
    .option('--bundle <file>', "the new motelet-agent.mjs (default: this release's)")
    .option('--sha256 <hex>', 'refuse a bundle with another checksum', checksum)
    .option('--canary <count>', 'so many must succeed before the others start', count(0, 20_000), 1)
    .option('--max-concurrent <count>', 'so many are upgraded at once', count(1, 200), 20)
    .option('--max-failures <count>', 'halt when more than this have failed', count(0, 20_000), 0)
    .addOption(
      durationOption('--rollback-after <duration>', 'how long a new agent has to reach the gateway', {
        min: '1s',
        default: '2m',
        max: '24h',
      }),
    )
    .option('--dry-run', 'only say which devices would be upgraded')
    .addOption(outputOption())
    .addHelpText('after', HELP)
    .action(async (flags: UpgradeFlags) => (await import('../admin/upgrade/upgrade.ts')).upgrade(flags));
}
