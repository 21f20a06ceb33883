import { Command, Option } from 'commander';
import { isQualifiedName } from '../resources/names.ts';
import { selectorFrom } from '../command-line/label-selector.ts';
import type { FollowFlags } from '../admin/follow-job.ts';
import type { JobChange, RunFlags } from '../admin/run-job.ts';
import { invalid, count, duration, durationOption, listOf } from '../command-line/flag-values.ts';
import { deviceName } from '../command-line/resource-values.ts';
import { withClusterFlags } from '../command-line/cluster-flags.ts';
import { outputOption } from '../command-line/output.ts';

const EXIT_CODES = `
Exit codes:
  0    it succeeded on every device
  1    it failed somewhere, halted, or could not be started
  2    nothing has failed, and some devices have yet to run it
  130  interrupted; the job goes on`;

function taintKey(text: string): string {
  return isQualifiedName(text) ? text : invalid("a taint's key, such as node.kubernetes.io/unschedulable");
}

function withFollowFlags(command: Command): Command {
  return withClusterFlags(command, "the devices' namespace")
    .option('--wait', 'also wait for devices that are offline or otherwise unavailable')
    .option(
      '--timeout <duration>',
      'print the results so far after this long; the job goes on',
      duration('1s', '576h'),
    )
    .addOption(outputOption());
}

export function runCommand(): Command {
  const aYear = { min: '1s', default: '24h', max: '8760h' };
  const command = new Command('run')
    .description('Run a command once on each matching device, canary first, and print the results')
    // Without -h, so that a forgotten -- before "df -h" is an error.
    .helpOption('--help')
    .usage('[options] -l <selector> -- <command...>')
    .argument('<command...>', 'the program and its arguments; no shell reads them')
    .option('-l, --selector <selector>', "over the devices' Node labels, as kubectl takes it", selectorFrom)
    .addOption(new Option('--all', 'every device of the namespace').conflicts('selector'))
    .option('--name <name>', 'the name of the FleetJob (default: generated)', deviceName)
    .option('--image <image>', 'run it in a container of this image, not as a process')
    .option('--root', 'run it as root, where the device allows that (default: as a user of its own)')
    .option('--canary <count>', 'so many must succeed before the others start', count(0, 20_000), 1)
    .option('--max-concurrent <count>', 'so many run at once', count(1, 1000), 50)
    .option('--max-failures <count>', 'halt when more than this have failed', count(0, 20_000), 0)
    .addOption(new Option('--keep-going', 'no canary, and never halt').conflicts(['canary', 'maxFailures']))
    .option('--include-new', 'also run on devices that come to match before the deadline')
    .option(
      '--tolerate <key>',
      'also run on devices with this taint; node.kubernetes.io/unschedulable is a cordon (repeatable)',
      listOf(taintKey),
    )
    .addOption(durationOption('--deadline <duration>', 'stop it, and start no more, after this long', aYear))
    .addOption(
      durationOption('--ttl <duration>', 'delete it and its results this long after it ends', aYear),
    );
  return withFollowFlags(command)
    .addHelpText('after', `${EXIT_CODES}\n\nExample:\n  motelet run -l site=north -- df -h`)
    .action(async (argv: string[], flags: RunFlags) =>
      (await import('../admin/run-job.ts')).runOnFleet(argv, flags),
    );
}

const CHANGES: Record<JobChange, string> = {
  suspend: 'Start nothing more; what runs goes on',
  resume: 'Go on after "suspend"',
  retry: 'Run it again on the devices where it failed',
  cancel: 'Stop it everywhere, and delete it with its results',
};

export function jobCommand(): Command {
  const follow = withFollowFlags(new Command('follow'))
    .description("Show a fleet job's progress, and then its results")
    .argument('<name>', 'the FleetJob', deviceName)
    .addHelpText('after', `${EXIT_CODES}\n\nExample:\n  motelet job follow df-x7k2p -n edge`)
    .action(async (name: string, flags: FollowFlags) =>
      (await import('../admin/run-job.ts')).followNamed(name, flags),
    );
  const job = new Command('job')
    .description('Follow and steer fleet jobs; "kubectl get fleetjobs" lists them')
    .addCommand(follow);
  for (const [change, description] of Object.entries(CHANGES) as [JobChange, string][]) {
    job.addCommand(
      withClusterFlags(new Command(change), "the job's namespace")
        .description(description)
        .argument('<name>', 'the FleetJob', deviceName)
        .addOption(outputOption())
        .addHelpText('after', `\nExample:\n  motelet job ${change} df-x7k2p -n edge`)
        .action(async (name: string, flags: FollowFlags) =>
          (await import('../admin/run-job.ts')).changeJob(change, name, flags),
        ),
    );
  }
  return job;
}
