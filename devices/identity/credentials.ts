import { hostname } from 'node:os';
import { IdentityFile } from './identity-file.ts';
import { JoinedIdentity, type JoinOptions } from './joined-identity.ts';
import { agentLog } from '../client/log.ts';
import { parseProxy, proxyFromEnvironment } from '../client/proxy-setting.ts';
import { readPasswordFile, readTextFile } from '../../src/formats/text-file.ts';
import type { Credentials } from '../client/uplink.ts';
import { parseToken, type JoinToken } from '../../src/protocol/join-token.ts';

export interface CredentialFlags {
  url?: string;
  join?: string;
  name?: string;
  device?: string;
  passwordFile?: string;
  caFile?: string;
  topicNamespace?: string;
  proxy?: string;
}

type ProxyFor = (url: string) => URL | undefined;

export function required<T>(value: T | undefined, advice: string): T {
  if (value === undefined) throw new Error(`${advice}; see --help`);
  return value;
}

function requireTls(url: string | undefined, why: string): void {
  if (url && !/^(mqtts|wss):/.test(url)) throw new Error(`${why}; give --url as mqtts:// or wss://`);
}

function nameFromHost(): string {
  const [host = ''] = hostname().toLowerCase().split('.');
  return (
    host
      .replace(/[^a-z0-9]+/g, '-')
      .slice(0, 63)
      .replace(/^-|-$/g, '') || 'device'
  );
}

function withPassword(flags: CredentialFlags, proxyFor: ProxyFor): Credentials {
  const url = required(flags.url, '--url is missing: say where the gateway listens, or pass --join @FILE');
  const device = required(flags.device, '--device is missing: name the EdgeDevice as NAMESPACE/NAME');
  const file = required(
    flags.passwordFile,
    '--password-file is missing: "motelet device add" gives the password',
  );
  const first = readPasswordFile(file);
  const route = {
    url,
    proxy: proxyFor(url),
    tls: { ca: flags.caFile && readTextFile(flags.caFile, '--ca-file') },
  };
  const { topicNamespace } = flags;
  // It is read for each attempt, so that it can be replaced without a restart.
  return {
    login: () => ({
      ...route,
      device,
      topicNamespace,
      password: file === '-' ? first : readPasswordFile(file),
    }),
  };
}

/** The file in @FILE. */
export function tokenFileIn(join: string): string | undefined {
  return /^@(?!mt1\.)/.test(join) ? join.slice(1) : undefined;
}

function readToken(join: string, { enrolled }: IdentityFile): JoinToken | undefined {
  try {
    const file = tokenFileIn(join);
    return parseToken(file === undefined ? join.replace(/^@/, '') : readTextFile(file, '--join'));
  } catch (error) {
    if (!enrolled) throw error;
    // Its file may well have been removed after use, and the device must still start.
    agentLog.warn('the token cannot be read, and is not needed', { error: (error as Error).message });
    return undefined;
  }
}

function proxyChoice({ proxy: text, url }: CredentialFlags): ProxyFor {
  const proxy = text === undefined ? undefined : parseProxy(text, '--proxy');
  if (proxy) requireTls(url, 'only TLS goes through a proxy');
  return (target) => proxy ?? proxyFromEnvironment(target);
}

/** For the certificate in the state directory, or a token to get one with. */
export function joiningFrom(flags: CredentialFlags, stateDirectory: string): Omit<JoinOptions, 'log'> {
  const { join, url, name = nameFromHost() } = flags;
  const proxyFor = proxyChoice(flags);
  const file = new IdentityFile(stateDirectory);
  if (join !== undefined || file.enrolled) requireTls(url, 'a device that joins needs TLS');
  return { file, token: join === undefined ? undefined : readToken(join, file), name, url, proxyFor };
}

/** A password if one is named; otherwise a certificate. */
export function credentialsFrom(flags: CredentialFlags, stateDirectory: string): Credentials {
  const { join, device, passwordFile } = flags;
  if (join !== undefined && (device ?? passwordFile ?? flags.caFile))
    throw new Error(
      '--join gives the device its name, its credentials and the CA; leave out --device, --password-file and --ca-file',
    );
  const joining = (device ?? passwordFile) ? undefined : joiningFrom(flags, stateDirectory);
  return joining && (joining.token ?? joining.file.enrolled)
    ? new JoinedIdentity({ ...joining, log: agentLog })
    : withPassword(flags, proxyChoice(flags));
}
