import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import type { Command } from 'commander';
import { isMap, isScalar, parseDocument } from 'yaml';
import { keyName } from '../../devices/agent/config-file.ts';
import { writeDurably } from '../../devices/agent/durable-file.ts';
import { IdentityFile } from '../../devices/agent/identity/identity-file.ts';
import { readTextFile } from '../../devices/agent/text-file.ts';
import { Bundles } from '../../devices/agent/upgrade/bundles.ts';
import { tryLogin } from '../../devices/client/try-login.ts';
import { NotYet } from '../../devices/client/uplink.ts';
import { credentialsFrom, type CredentialFlags } from './agent-credentials.ts';
import { SERVICE, serviceUnit } from './service-unit.ts';

/** They are in the unit, or are for this once. */
const NOT_KEPT = ['config', 'installRoot', 'join', 'name', 'stateDir', 'workDir'];
const PATHS = ['passwordFile', 'caFile', 'engine'];

export interface InstallFlags extends CredentialFlags {
  config?: string;
  installRoot?: string;
  stateDir?: string;
  workDir?: string;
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
    const [name, typed] = [option.attributeName(), (values[option.name()] ?? []) as string[]];
    const value = Array.isArray(command.getOptionValue(name)) ? typed.join() : typed.at(-1);
    const text = value || process.env[option.envVar ?? ''];
    return text && !NOT_KEPT.includes(name) ? [[name, text] as const] : [];
  });
  return new Map(given);
}

/** Wherever they were given, as the service will see them: it has another working directory, and perhaps another root. */
function pathsIn(command: Command, root: string): [string, string][] {
  return PATHS.flatMap((name): [string, string][] => {
    const given = command.getOptionValue(name) as string | undefined;
    const path = given && resolve(given);
    return path ? [[name, path.startsWith(`${root}/`) ? path.slice(root.length) : path]] : [];
  });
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
  const root = resolve(flags.installRoot ?? '/');
  const stateDirectory = resolve(flags.stateDir ?? SERVICE.stateDirectory);
  const workDirectory = flags.workDir ? resolve(flags.workDir) : undefined;
  const settings = new Map([...givenFlags(command), ...pathsIn(command, root)]);
  const proxy = !flags.proxy && (process.env.https_proxy || process.env.HTTPS_PROXY);
  if (proxy)
    console.error(
      'The service does not get HTTPS_PROXY. If the device needs it, run this again with --proxy.',
    );
  // One that has an identity uses a token only once that has been refused.
  if (flags.join && new IdentityFile(join(root, stateDirectory)).enrolled)
    settings.set(
      'join',
      flags.join.replace(/^@(?!mt1\.)(.*)/s, (_, file: string) => `@${resolve(file)}`),
    );
  const standing = await joinNow(flags, join(root, stateDirectory), signal);
  const files = [
    [SERVICE.bundle, readFileSync(ownFile), 0o755],
    [SERVICE.config, configText(flags.config, settings), 0o600],
    [SERVICE.unit, serviceUnit({ node: [process.execPath], stateDirectory, workDirectory }), 0o644],
  ] as const;
  for (const [path, content, mode] of files) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeDurably(join(root, path), content, mode);
  }
  new Bundles(join(root, stateDirectory), ownFile).forget();
  systemctl(`--root=${root}`, 'enable', SERVICE.name);
  if (!flags.installRoot)
    for (const args of [['daemon-reload'], ['restart', SERVICE.name]]) systemctl(...args);
  const state = flags.installRoot ? `is enabled in ${root}` : 'runs';
  console.log(
    `${standing} The service ${SERVICE.name} ${state}, with its settings in ${SERVICE.config}.\nFor its log: journalctl -u ${SERVICE.name}`,
  );
}
