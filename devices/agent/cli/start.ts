import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Command } from 'commander';
import type { AgentOptions } from '../agent.ts';
import type { ExtInfoRule } from '../status/ext-info.ts';
import type { DiscoveryRule } from '../peripherals/discovery.ts';
import { Bundles } from '../upgrade/bundles.ts';
import { runSuccessor } from '../upgrade/launch.ts';
import { describeError, probationOf } from '../upgrade/probation.ts';
import { runUpgradable } from '../upgrade/upgrades.ts';
import { defaultWorkDirectory, lockFormerWorkspaces } from '../process-runtime/work-directory.ts';
import type { AllowedFeature } from '../../../src/protocol/vocabulary.ts';
import type { CredentialFlags } from '../../identity/credentials.ts';
import { SERVICE } from './service-unit.ts';
import { stopSignal } from '../../../src/command-line/stop-signal.ts';
import { VERSION } from '../../../src/package/version.ts';
import { defaultStateDirectory } from '../../../src/command-line/state-directory.ts';

interface AgentFlags extends CredentialFlags {
  config?: string;
  allow?: AllowedFeature[];
  allowUser?: string[];
  allowGroup?: string[];
  stateDir?: string;
  workDir?: string;
  engine?: string;
  peripheralDriver?: string[];
  peripheralPath?: string[];
  peripheralHost?: string[];
  peripheralProgram?: [string, string[]][];
  discover?: DiscoveryRule[];
  reserve?: [string, number][];
  parkCommand?: string;
  wakeCommand?: string;
  ephemeral?: boolean;
  install?: boolean;
  installRoot?: string;
  keepalive: number;
}

/** Fills in the flags that were not given from the config file, and returns the file's ext info. */
async function applyConfigFile(command: Command, path: string): Promise<ExtInfoRule[]> {
  const { readConfigFile } = await import('./config-file.ts');
  const options = new Map(command.options.map((option) => [option.attributeName(), option]));
  for (const name of ['config', 'ephemeral', 'install', 'installRoot']) options.delete(name);
  const { flags, extInfo } = readConfigFile(path, [...options.keys()]);
  for (const [name, { value, place }] of flags) {
    try {
      const parsed = options.get(name)?.parseArg?.<unknown>(value, undefined) ?? value;
      if ((command.getOptionValueSource(name) ?? 'default') === 'default')
        command.setOptionValue(name, parsed);
    } catch (cause) {
      throw new Error(`${place}: ${name} cannot be "${value}". ${(cause as Error).message}`, { cause });
    }
  }
  return extInfo;
}

function peripheralRulesOf(flags: AgentFlags): AgentOptions['peripheralRules'] {
  return {
    drivers: flags.peripheralDriver,
    paths: flags.peripheralPath ?? [],
    hosts: flags.peripheralHost ?? [],
    programs: Object.fromEntries(flags.peripheralProgram ?? []),
    discover: flags.discover ?? [],
  };
}

export async function startAgent(command: Command): Promise<void> {
  const { install, installRoot = '/', config: given } = command.opts<AgentFlags>();
  const installed = join(installRoot, SERVICE.config);
  const config = given ?? (install && existsSync(installed) ? installed : undefined);
  command.setOptionValue('config', config);
  const extInfo = config ? await applyConfigFile(command, config) : [];
  const flags = command.opts<AgentFlags>();
  const stateDirectory = resolve(flags.stateDir ?? defaultStateDirectory('agent'));
  const ownFile = fileURLToPath(import.meta.url);
  const bundles = new Bundles(stateDirectory, ownFile);
  const { allow } = flags;
  if (!allow)
    throw new Error('--allow is missing: say what the cluster may do here, such as --allow host,exec');
  if (flags.passwordFile === '-' && allow.includes('upgrade'))
    throw new Error('a new agent could not read the password again; with --allow upgrade, keep it in a file');
  if (install) return (await import('./install.ts')).installAgent(command, ownFile, stopSignal());
  if (await runSuccessor(bundles, allow.includes('upgrade'))) return;
  await runOwn({ ...flags, allow }, extInfo, bundles);
}

async function runOwn(
  flags: AgentFlags & { allow: AllowedFeature[] },
  extInfo: ExtInfoRule[],
  bundles: Bundles,
): Promise<void> {
  const { stateDirectory } = bundles;
  const probation = bundles.hasUpgrades ? probationOf(bundles.own) : undefined;
  if (probation) probation.isUp = false;
  const signal = stopSignal();
  const workDirectory = flags.workDir ? resolve(flags.workDir) : defaultWorkDirectory(stateDirectory);
  lockFormerWorkspaces(stateDirectory, workDirectory);
  const options = {
    peripheralRules: peripheralRulesOf(flags),
    engine: flags.engine,
    ephemeral: flags.ephemeral ?? false,
    version: VERSION,
    stateDirectory,
    workDirectory,
    allow: flags.allow,
    accounts: { passwd: flags.allowUser ?? [], group: flags.allowGroup ?? [] },
    extInfo,
    standby: { park: flags.parkCommand, wake: flags.wakeCommand },
    reserved: flags.reserve && Object.fromEntries(flags.reserve),
  };
  const { credentialsFrom } = await import('../../identity/credentials.ts');
  const { runAgent } = await import('../agent.ts');
  // Anew for each run: an agent that was on trial may have been given another certificate.
  const uplink = (): AgentOptions['uplink'] => {
    const credentials = credentialsFrom(flags, stateDirectory);
    const login = credentials.login.bind(credentials);
    credentials.login = (attempt) => {
      if (probation) probation.isUp = true;
      return login(attempt);
    };
    return { credentials, keepaliveSeconds: Math.round(flags.keepalive / 1000) };
  };
  await runUpgradable(
    bundles,
    (upgrading, until) => runAgent({ ...options, uplink: uplink() }, upgrading, until),
    signal,
  ).catch((error: unknown) => {
    if (probation) probation.error = describeError(error);
    throw error;
  });
}
