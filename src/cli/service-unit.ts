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

export function serviceUnit({
  node = ['/usr/bin/env', 'node'],
  stateDirectory = SERVICE.stateDirectory,
  workDirectory = SERVICE.workDirectory,
} = {}): string {
  const words = [
    ...node,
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
ExecStart=${words.map(word).join(' ')}
Restart=always
RestartSec=2
# Pods outlive a restart or an upgrade of the agent, and one that is killed for memory takes nothing with it.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=multi-user.target
`;
}
