import type { Container } from '../../../kube/objects.ts';
import { allContainers } from '../../../kube/pod-facts.ts';
import { SHELL_COMMAND } from '../../../protocol/vocabulary.ts';
import { ConfigError, resolveCommand, type Sources } from '../spec/environment.ts';
import { expand } from '../spec/expand.ts';
import { hasOwnNetwork } from '../spec/images.ts';
import { mountedVolumes, mountsOf } from '../spec/mounts.ts';
import { shareOf } from '../spec/peripheral-claims.ts';
import { podRanges } from '../spec/pod-addresses.ts';
import { breaksNonRoot } from '../spec/security.ts';
import { serviceVariables } from '../services/listed-services.ts';
import { staticSpecOf } from './static-spec.ts';
import { loginsFor } from './pull-secrets.ts';
import type { Tokens } from './tokens.ts';
import { resolveVolume } from './volumes.ts';
import type { ContainerSpec, Mount, OfferedService, PodSpec } from '../../../session/pod-spec.ts';

function expandSubPath(expression: string, env: Record<string, string>): string {
  return expand(expression, {
    get(name) {
      if (!Object.hasOwn(env, name) || !env[name]) throw new ConfigError(`missing value for ${name}`);
      return env[name];
    },
  });
}

async function resolveContainer(
  container: Container,
  known: ContainerSpec,
  sources: Sources,
): Promise<ContainerSpec> {
  const { pod } = sources;
  const { name, namespace, uid } = pod.metadata;
  if (breaksNonRoot(pod, container)) {
    throw new ConfigError(
      `container's runAsUser breaks non-root policy (pod: "${name}_${namespace}(${uid})", container: ${container.name})`,
    );
  }
  const { command, args, env } = await resolveCommand(container, sources);
  const mounts = mountsOf(pod, container).map(({ subPathExpr }, index) => ({
    ...(known.mounts[index] as Mount),
    ...(subPathExpr && { subPath: expandSubPath(subPathExpr, env) }),
  }));
  const argv = [...command, ...args];
  if (!known.oci) return { ...known, env, mounts, command: argv.length > 0 ? argv : SHELL_COMMAND };
  const oci = { ...known.oci, args, logins: await loginsFor(container, sources) };
  return { ...known, env, mounts, command, oci };
}

/** The static spec, with all that it names read from the cluster. The same objects always give the same result. */
export async function resolvePod(
  given: Sources,
  tokens: Tokens,
  services: OfferedService[],
): Promise<PodSpec> {
  const { pod, device, node } = given;
  const sources = { ...given, serviceVariables: serviceVariables(pod, services) };
  const known = staticSpecOf(pod);
  const containers = allContainers(pod).map((container, index) => {
    const settings = {
      ...(known.containers[index] as ContainerSpec),
      ...(device.spec.borrowed && {
        requests: container.resources?.requests,
        limits: container.resources?.limits,
      }),
      peripherals: [...shareOf(pod, container, given.peripherals).values()].flat(),
    };
    // A running container keeps its settings even while it could not be started.
    return resolveContainer(container, settings, sources).catch((error: unknown) => {
      if (error instanceof ConfigError) return { ...settings, configError: error.message };
      throw error;
    });
  });
  const volumes = mountedVolumes(pod).map((volume) => resolveVolume(volume, sources, tokens));
  const [resolvedContainers, resolvedVolumes] = await Promise.all([
    Promise.all(containers),
    Promise.all(volumes),
  ]);
  return {
    ...known,
    sandbox:
      known.sandbox && hasOwnNetwork(pod)
        ? { ...known.sandbox, ranges: podRanges(device, node) }
        : known.sandbox,
    requests: device.spec.borrowed && pod.spec.resources?.requests,
    containers: resolvedContainers,
    volumes: resolvedVolumes,
    services,
  };
}
