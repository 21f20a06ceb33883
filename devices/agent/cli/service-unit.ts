import { parseArgs } from 'node:util';

export const SERVICE = {
  name: 'motelet-agent',
  unit: '/etc/systemd/system/motelet-agent.service',
  bundle: '/usr/local/lib/motelet/motelet-agent.mjs',
  config: '/etc/motelet/agent.yaml',
  stateDirectory: '/var/lib/motelet/agent',
  workDirectory: '/var/lib/motelet-pods',
};

/** systemd reads % and $ even inside quotes. */
const word = (text: string): string =>
  /^[\w./=-]+$/.test(text) ? text : JSON.stringify(text).replace(/[%$]/g, (sign) => sign + sign);

const unquote = (text: string): string =>
  (text.startsWith('"') ? (JSON.parse(text) as string) : text.replace(/^'(.*)'$/, '$1')).replace(
    /([%$])\1/g,
    '$1',
  );

export interface UnitSettings {
  /** Without it, the service's PATH is searched. */
  node?: string;
  stateDirectory?: string;
  workDirectory?: string;
}

export function readUnit(unit: string): UnitSettings {
  const line = unit
    .replaceAll('\\\n', ' ')
    .match(/(?<=^ExecStart=).*/gm)
    ?.at(-1);
  const [program, ...args] = (line?.match(/"(?:[^"\\]|\\.)*"|'[^']*'|\S+/g) ?? []).map(unquote);
  const options = { 'state-dir': { type: 'string' }, 'work-dir': { type: 'string' } } as const;
  const { values } = parseArgs({ args, options, strict: false });
  return {
    node: args[0] === SERVICE.bundle ? program : undefined,
    stateDirectory: values['state-dir'] as string | undefined,
    workDirectory: values['work-dir'] as string | undefined,
  };
}

export function serviceUnit({
  node,
  stateDirectory = SERVICE.stateDirectory,
  workDirectory = SERVICE.workDirectory,
}: UnitSettings = {}): string {
  const argv = [
    ...(node ? [node] : ['/usr/bin/env', 'node']),
    SERVICE.bundle,
    '--config',
    SERVICE.config,
    '--state-dir',
    stateDirectory,
    '--work-dir',
    workDirectory,
  ];
  return `# "motelet agent --install" writes this, with the two files that ExecStart names.
[Unit]
Description=Motelet agent
# It does not wait for the network: its pods start from disk without one.
After=local-fs.target
StartLimitIntervalSec=0

[Service]
ExecStart=${argv.map(word).join(' ')}
Restart=always
RestartSec=2
# Pods outlive a restart or an upgrade of the agent, and one that is killed for memory takes nothing with it.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=multi-user.target
`;
}
