import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../src/dev/ports.ts';
import { parseToken } from '../../src/protocol/join-token.ts';
import { startFleet, type FleetOptions } from './fleet.ts';
import { motelet, service } from './motelet.ts';
import { killProcessesOf, sharedDirectory } from './processes.ts';
import { startReplica } from './replicas.ts';
import type { Context } from './suite.ts';
import { until } from './until.ts';

export type SecureFleet = Awaited<ReturnType<typeof startSecureFleet>>;
export type JoinedAgent = ReturnType<SecureFleet['agentNamed']>;

/** A fleet whose gateway also listens on mqtts and wss, with its own CA. */
export async function startSecureFleet(context: Context, options: FleetOptions = {}) {
  const urls = { mqtts: `mqtts://127.0.0.1:${await freePort()}`, wss: `wss://127.0.0.1:${await freePort()}` };
  const listen = Object.values(urls).map((url) => `--listen=${url}`);
  const fleet = await startFleet(context, { ...options, gateway: [...listen, ...(options.gateway ?? [])] });

  /** A motelet command, as administrator. */
  const command = (...args: string[]) => motelet([...args, `--kubeconfig=${fleet.plane.kubeconfig}`]);

  /** Resolves to its standard output, and rejects unless it succeeds. */
  async function outputOf(...args: string[]) {
    const { code, stdout, stderr } = await command(...args);
    if (code !== 0) throw new Error(stderr);
    return stdout;
  }

  /** An agent with a state directory of this name, not yet started. `through` is a command that it runs behind. */
  function agentNamed(
    { defer }: Context,
    label: string,
    { through, allow = ['--allow=host,exec'] }: { through?: string[]; allow?: string[] } = {},
  ) {
    const stateDirectory = join(fleet.directory, 'devices', label);
    const flags = [`--state-dir=${stateDirectory}`, `--work-dir=${sharedDirectory()}`, ...allow];
    const agent = service(label, ['agent', ...flags], fleet.directory, through);
    defer(async () => {
      await agent.stop();
      killProcessesOf(stateDirectory);
    });
    const identity = () => JSON.parse(readFileSync(join(stateDirectory, 'identity.json'), 'utf8')).enrolled;
    return Object.assign(agent, {
      stateDirectory,
      identity,
      logs: (pattern: RegExp) =>
        until(
          `${label} to log ${pattern}`,
          () => pattern.test(agent.logText()) || Promise.reject(new Error(agent.logText())),
        ),
      /** Its key, certificate and CA as files, for another MQTT client. */
      files() {
        const directory = join(fleet.directory, 'files', label);
        mkdirSync(directory, { recursive: true });
        const write = (name: string) => (
          writeFileSync(join(directory, name), identity()[name]),
          join(directory, name)
        );
        return { key: write('key'), cert: write('certificate'), ca: write('authority') };
      },
    });
  }

  /** Later flags override earlier ones. */
  const createToken = async (...flags: string[]) =>
    (await outputOf('token', 'create', `--url=${urls.mqtts}`, ...flags)).trim();

  return {
    ...fleet,
    urls,
    command,
    outputOf,
    agentNamed,
    createToken,
    tokenStatus: async (token: string) => (await fleet.get('jointokens', parseToken(token).id)).status,
    /** Resolves once its Node, which must get this name, is Ready. */
    async join(scope: Context, name: string, token?: string) {
      const agent = agentNamed(scope, name);
      agent.start([`--join=${token ?? (await createToken())}`, `--name=${name}`]);
      await fleet.nodeReady(name);
      return agent;
    },
    /** A second gateway on the same cluster. */
    startReplica: (scope: Context) => startReplica(scope, fleet, [], 'mqtts'),
  };
}
