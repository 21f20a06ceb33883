import { Command } from 'commander';
import { deviceName, outputOption, withClusterFlags } from '../flags.ts';
import type { DecisionFlags } from './decide.ts';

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
        (await import('./decide.ts')).decide(name, decision, flags),
      );
    offer.addCommand(command);
  }
  return offer;
}
