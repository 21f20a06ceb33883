import { Command } from 'commander';
import { ALLOWED_FEATURES } from '../protocol/vocabulary.ts';
import { selectorFrom } from '../command-line/label-selector.ts';
import { stopSignal } from '../command-line/stop-signal.ts';
import type { ShareFlags } from '../admin/share.ts';
import { count, durationOption, listOf, ChoicesOption } from '../command-line/flag-values.ts';
import { checkedMqttUrl } from '../command-line/address-values.ts';
import { deviceName, price } from '../command-line/resource-values.ts';
import { withClusterFlags } from '../command-line/cluster-flags.ts';

export function shareCommand(): Command {
  return withClusterFlags(new Command('share'), 'the namespace whose devices are offered')
    .description("Offer a part of a namespace's free capacity to another cluster, and run its pods")
    .option(
      '--join <token>',
      "the borrower's peer token in @FILE, or the token itself, which other users can then see; not needed once it has joined",
    )
    .option('--name <name>', 'what the borrower calls this site (default: the host name)', deviceName)
    .option('--percent <number>', 'of what is free; 0 withdraws the offer and cleans up', count(0, 100), 30)
    .option('-l, --selector <labels>', 'only devices with these Node labels', selectorFrom)
    .addOption(
      new ChoicesOption(
        '--allow <features>',
        "what guests may do, as in the agent's --allow (default: containers)",
        ALLOWED_FEATURES,
      ),
    )
    .option(
      '--price <resource=price>',
      'for an hour of a core, a GiB or a piece, as in cpu=0.01 (repeatable)',
      listOf(price),
    )
    .option(
      '--show-images <prefix>',
      'name only images that begin so in the offer (repeatable; default: all)',
      listOf(String),
    )
    .option(
      '--state-dir <directory>',
      'one for each borrower (default: /var/lib/motelet/share, or under ~/.local/state)',
    )
    .option('--url <url>', "the borrower's gateway (default: the token's)", checkedMqttUrl)
    .option('--proxy <url>', 'an HTTP proxy to it (default: HTTPS_PROXY, with NO_PROXY)')
    .addOption(
      durationOption('--interval <duration>', 'the time between renewals; the offer lasts for three', {
        min: '1s',
        default: '10m',
        max: '10m',
      }),
    )
    .addOption(
      durationOption('--keepalive <duration>', 'the time between pings', {
        min: '1s',
        default: '30s',
        max: '18h',
      }),
    )
    .addHelpText(
      'after',
      '\nExample:\n  motelet share --join @join-token --name north -n edge --percent 50 -l use=spare',
    )
    .action(async (flags: ShareFlags) => {
      const signal = stopSignal();
      await (await import('../admin/share.ts')).runShare(flags, signal);
    });
}
