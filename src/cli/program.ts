import { Command } from 'commander';
import { agentCommand } from '../../devices/agent/cli/command.ts';
import { caCommand } from './ca.ts';
import { addCompletion } from './completion.ts';
import { devCommand } from './dev.ts';
import { deviceCommand } from './device.ts';
import { doctorCommand } from './doctor.ts';
import { adopt } from '../command-line/environment.ts';
import { gatewayCommand } from './gateway.ts';
import { jobCommand, runCommand } from './job.ts';
import { peripheralCommand } from './peripheral.ts';
import { shareCommand } from './share.ts';
import { offerCommand } from './offer.ts';
import { simulateCommand } from './simulate.ts';
import { statusCommand } from './status.ts';
import { tokenCommand } from './token.ts';
import { uninstallCommand } from './uninstall.ts';
import { upgradeCommand } from './upgrade.ts';
import { uiCommand } from './ui.ts';
import { VERSION } from '../package/version.ts';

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
