import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import type { Command } from 'commander';
import { isMap, isScalar, parseDocument } from 'yaml';
import { keyName } from './config-file.ts';
import { writeDurably } from '../../state/durable-file.ts';
import { IdentityFile } from '../../identity/identity-file.ts';
import { readTextFile } from '../../../src/formats/text-file.ts';
import { Bundles } from '../upgrade/bundles.ts';
import { tryLogin } from '../../client/try-login.ts';
import { NotYet } from '../../client/uplink.ts';
import { credentialsFrom, tokenFileIn, type CredentialFlags } from '../../identity/credentials.ts';
import { InstallRoot } from './install-root.ts';
import { SERVICE, serviceUnit } from './service-unit.ts';

/** They are in the unit, or are for this once. */
const NOT_KEPT = ['config', 'installRoot', 'join', 'name', 'stateDir', 'workDir'];
/** With the place of the copy that a mounted system gets of one from outside it. */
const NAMED_FILES = [
  ['passwordFile', '--password-file', '/etc/motelet/password'],
  ['caFile', '--ca-file', '/etc/motelet/ca.crt'],
] as const;

type InstalledFile = [path: string, content: string | Buffer, mode: number];

export interface InstallFlags extends CredentialFlags {
  config?: string;
  installRoot?: string;
  stateDir?: string;
  workDir?: string;
  engine?: string;
  ephemeral?: boolean;
}

/** The flags as they were typed, or set in variables. */
function givenFlags(command: Command): Map<string, string> {
  const withValues = command.options.filter(({ required }) => required);
  const options = Object.fromEntries(
    withValues.map((each) => [each.name(), { type: 'string', multiple: true } as const]),
  );
  const { values } = parseArgs({ options, strict: false });
  const given = withValues.flatMap((option) => {
    const name = option.attributeName();
    const typed = (values[option.name()] ?? []) as string[];
    const value = Array.isArray(command.getOptionValue(name)) ? typed.join() : typed.at(-1);
    const text = value || process.env[option.envVar ?? ''];
    return text && !NOT_KEPT.includes(name) ? [[name, text] as const] : [];
  });
  return new Map(given);
}

/** Whether a setting is an earlier install's, and not from this one's flags, variables or own --config. */
function isInherited(command: Command, name: string, root: InstallRoot): boolean {
  const { config } = command.opts<InstallFlags>();
  if (command.getOptionValueSource(name) !== undefined) return false;
  return !config || command.getOptionValue(name) === undefined || root.onDevice(config) === SERVICE.config;
}

/** The unit's flags override the installed file, so they say which directories are in use. */
function directoriesOf(
  command: Command,
  root: InstallRoot,
): { stateDirectory: string; workDirectory: string } {
  const unit = root.installedUnit();
  const choose = (name: 'stateDir' | 'workDir', installed: string | undefined, fallback: string): string => {
    const kept = isInherited(command, name, root) ? installed : undefined;
    return resolve(kept ?? command.opts<InstallFlags>()[name] ?? fallback);
  };
  return {
    stateDirectory: choose('stateDir', unit.stateDirectory, SERVICE.stateDirectory),
    workDirectory: choose('workDir', unit.workDirectory, SERVICE.workDirectory),
  };
}

/** The files that flags name: as we read them, as the service will, and those that a mounted system lacks. */
function locateFiles(
  command: Command,
  root: InstallRoot,
): { here: CredentialFlags; there: Map<string, string>; copies: InstalledFile[] } {
  const here: CredentialFlags = {};
  const there = new Map<string, string>();
  const copies: InstalledFile[] = [];
  for (const [name, flag, copy] of NAMED_FILES) {
    const given = command.opts<InstallFlags>()[name];
    if (!given) continue;
    const path = isInherited(command, name, root) && root.has(given) ? root.onThisMachine(given) : given;
    const onDevice = root.onDevice(path);
    here[name] = path;
    there.set(name, onDevice ?? copy);
    if (!onDevice) copies.push([copy, readTextFile(path, flag), 0o600]);
  }
  return { here, there, copies };
}

/** The token as the service can read it. */
function joinSetting(token: string, root: InstallRoot): string | undefined {
  const file = tokenFileIn(token);
  if (!file) return token;
  const onDevice = root.onDevice(file);
  if (onDevice) return `@${onDevice}`;
  return existsSync(file) ? readTextFile(file, '--join').trim() : undefined;
}

/** The given file with its comments, under the flags. */
function configText(base: string | undefined, flags: Map<string, string>): string {
  const document = parseDocument(base ? readTextFile(base, '--config') : '', { schema: 'failsafe' });
  const { contents } = document;
  if (isMap(contents))
    contents.items = contents.items.filter(
      ({ key }) => !(isScalar(key) && flags.has(keyName(String(key.value)))),
    );
  else document.contents = null;
  for (const [name, value] of flags) document.set(name, value);
  return String(document);
}

function systemctl(...args: string[]): void {
  const { status, stderr, error } = spawnSync('systemctl', args, { encoding: 'utf8' });
  if (status !== 0) throw new Error(`systemctl ${args.join(' ')} failed: ${error?.message ?? stderr.trim()}`);
}

function checkMachine({ installRoot, passwordFile, ephemeral }: InstallFlags): void {
  if (passwordFile === '-' || ephemeral)
    throw new Error('a service takes neither --password-file - nor --ephemeral');
  if (installRoot) return;
  if (process.getuid?.() !== 0) throw new Error('--install needs root; run it with sudo');
  if (!existsSync('/run/systemd/system'))
    throw new Error(
      'systemd is not running here; have your init system run the agent with these flags, less --install',
    );
}

/** Before anything is installed, so that a wrong token or password is an error here and not a line in the journal. */
async function joinNow(flags: InstallFlags, stateDirectory: string, signal: AbortSignal): Promise<string> {
  mkdirSync(stateDirectory, { recursive: true, mode: 0o700 });
  try {
    const login = await credentialsFrom(flags, stateDirectory).login(signal);
    const problem = login.password === undefined ? undefined : await tryLogin(login, signal);
    return problem ? `Its password could not be tried: ${problem}.` : `It logs in as ${login.device}.`;
  } catch (cause) {
    if (cause instanceof NotYet) return 'It has joined, and waits for "motelet device approve".';
    throw new Error(`${(cause as Error).message}; nothing was installed`, { cause });
  }
}

/** `motelet agent --install`. Running it again changes the settings that it is given, and keeps the rest. */
export async function installAgent(command: Command, ownFile: string, signal: AbortSignal): Promise<void> {
  const flags = command.opts<InstallFlags>();
  checkMachine(flags);
  const root = new InstallRoot(flags.installRoot);
  const directories = directoriesOf(command, root);
  const state = root.onThisMachine(directories.stateDirectory);
  const { here, there, copies } = locateFiles(command, root);
  const settings = new Map([...givenFlags(command), ...there]);
  if (flags.engine) settings.set('engine', root.onDevice(flags.engine) ?? flags.engine);
  const proxy = !flags.proxy && (process.env.https_proxy || process.env.HTTPS_PROXY);
  if (proxy)
    console.error(
      'The service does not get HTTPS_PROXY. If the device needs it, run this again with --proxy.',
    );
  // One that has an identity uses a token only once that has been refused.
  const isSpare = new IdentityFile(state).enrolled && !isInherited(command, 'join', root);
  const token = flags.join && isSpare && joinSetting(flags.join, root);
  if (token) settings.set('join', token);
  const standing = await joinNow({ ...flags, ...here }, state, signal);
  const node = root.findNode();
  const files: InstalledFile[] = [
    ...copies,
    [SERVICE.bundle, readFileSync(ownFile), 0o755],
    [SERVICE.config, configText(flags.config, settings), 0o600],
    [SERVICE.unit, serviceUnit({ node, ...directories }), 0o644],
  ];
  for (const [path, content, mode] of files) {
    mkdirSync(dirname(root.onThisMachine(path)), { recursive: true });
    writeDurably(root.onThisMachine(path), content, mode);
  }
  new Bundles(state, ownFile).forget();
  systemctl(`--root=${root.directory}`, 'enable', SERVICE.name);
  if (!node)
    console.error(
      `No Node.js was found in ${root.directory}. The service needs it as /usr/local/bin/node or /usr/bin/node.`,
    );
  if (!flags.installRoot)
    for (const args of [['daemon-reload'], ['restart', SERVICE.name]]) systemctl(...args);
  const outcome = flags.installRoot ? `is enabled in ${root.directory}` : 'runs';
  console.log(
    `${standing} The service ${SERVICE.name} ${outcome}, with its settings in ${SERVICE.config}.\nFor its log: journalctl -u ${SERVICE.name}`,
  );
}
