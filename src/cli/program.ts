import { Command } from 'commander';
import { agentCommand } from './agent-command.ts';
import { caCommand } from './ca-command.ts';
import { addCompletion } from './completion.ts';
import { devCommand } from './dev/command.ts';
import { deviceCommand } from './device-command.ts';
import { doctorCommand } from './doctor/command.ts';
import { adopt } from './environment.ts';
import { gatewayCommand } from './gateway/command.ts';
import { jobCommand, runCommand } from './jobs/command.ts';
import { peripheralCommand } from './peripheral-command.ts';
import { shareCommand } from './share/command.ts';
import { offerCommand } from './share/offer-command.ts';
import { simulateCommand } from './simulate-command.ts';
import { statusCommand } from './status/command.ts';
import { tokenCommand } from './token-command.ts';
import { uninstallCommand } from './uninstall-command.ts';
import { upgradeCommand } from './upgrade/command.ts';
import { uiCommand } from './ui-command.ts';
import { VERSION } from './version.ts';

function crdsCommand(): Command {
  return new Command('crds')
    .description('Print the custom resource definitions')
    .addHelpText('after', '\nExample:\n  motelet crds | kubectl apply -f -')
    .action(async () => {
      const { crdManifest } = await import('../resources/crds.ts');
      process.stdout.write(crdManifest());
    });
}

/** Each command loads its code only when it runs, so that an agent carries none of the gateway. */
export function createProgram(): Command {
  const program = new Command('motelet').description('Makes MQTT devices Kubernetes nodes').version(VERSION);
  for (const command of [
    devCommand(),
    gatewayCommand(),
    agentCommand(),
    statusCommand(),
    uiCommand(),
    doctorCommand(),
    runCommand(),
    jobCommand(),
    upgradeCommand(),
    deviceCommand(),
    tokenCommand(),
    caCommand(),
    peripheralCommand(),
    shareCommand(),
    offerCommand(),
    simulateCommand(),
    crdsCommand(),
    uninstallCommand(),
  ]) {
    program.addCommand(command);
  }
  addCompletion(program);
  return adopt(program);
}
