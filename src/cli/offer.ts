import { Command } from 'commander';
import type { DecisionFlags } from '../admin/decide-offer.ts';
import { deviceName } from '../command-line/resource-values.ts';
import { withClusterFlags } from '../command-line/cluster-flags.ts';
import { outputOption } from '../command-line/output.ts';

export function offerCommand(): Command {
  const offer = new Command('offer').description(
    'Decide on other clusters\' offers; "kubectl get advertisements" lists them',
  );
  const decisions = [
    ['accept', 'Accept', 'Accept an offer, whatever the maximum and the price cap'],
    ['refuse', 'Refuse', 'Refuse an offer, and drain its Nodes'],
  ] as const;
  for (const [verb, decision, description] of decisions) {
    const command = withClusterFlags(new Command(verb), "the Advertisement's namespace")
      .description(description)
      .argument('<name>', 'the name of the Advertisement', deviceName)
      .addOption(outputOption())
      .addHelpText('after', `\nExample:\n  motelet offer ${verb} north`)
      .action(async (name: string, flags: DecisionFlags) =>
        (await import('../admin/decide-offer.ts')).decide(name, decision, flags),
      );
    offer.addCommand(command);
  }
  return offer;
}
