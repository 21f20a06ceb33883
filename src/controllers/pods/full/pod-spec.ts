import type { Container } from '../../../kube/objects.ts';
import { allContainers } from '../../../kube/pod-facts.ts';
import { encodeBody, wire } from '../../../protocol/envelope.ts';
import { SHELL_COMMAND } from '../../../protocol/vocabulary.ts';
import { ConfigError, resolveCommand, type Sources } from '../spec/environment.ts';
import { expand } from '../spec/expand.ts';
import { hasOwnNetwork } from '../spec/images.ts';
import { mountedVolumes, mountsOf } from '../spec/mounts.ts';
import { shareOf } from '../spec/peripheral-claims.ts';
import { podRanges } from '../spec/pod-addresses.ts';
import { breaksNonRoot } from '../spec/security.ts';
import { serviceVariables } from '../services/listed-services.ts';
import { podOutline } from './pod-outline.ts';
import { loginsFor } from './pull-secrets.ts';
import type { Tokens } from './tokens.ts';
import { resolveVolume } from './volumes.ts';

type Spec = wire.ContainerSpec.$Properties;

function expandSubPath(expression: string, env: Record<string, string>): string {
  return expand(expression, {
    get(name) {
      if (!Object.hasOwn(env, name) || !env[name]) throw new ConfigError(`missing value for ${name}`);
      return env[name];
    },
  });
}

async function resolveContainer(container: Container, outline: Spec, sources: Sources): Promise<Spec> {
  const { pod } = sources;
  const { name, namespace, uid } = pod.metadata;
  if (breaksNonRoot(pod, container)) {
    throw new ConfigError(
      `container's runAsUser breaks non-root policy (pod: "${name}_${namespace}(${uid})", container: ${container.name})`,
    );
  }
  const { command, args, env } = await resolveCommand(container, sources);
  const mounts = mountsOf(pod, container).map(({ subPathExpr }, index) => ({
    ...outline.mounts?.[index],
    ...(subPathExpr && { subPath: expandSubPath(subPathExpr, env) }),
  }));
  const words = [...command, ...args];
  if (!outline.oci) return { ...outline, env, mounts, command: words.length > 0 ? words : SHELL_COMMAND };
  const oci = { ...outline.oci, args, logins: await loginsFor(container, sources) };
  return { ...outline, env, mounts, command, oci };
}

/** The pod as a device needs it, encoded: only the values that its containers use, and the same bytes for the same pod. */
export async function resolvePod(
  given: Sources,
  tokens: Tokens,
  services: wire.Service.$Properties[],
): Promise<Uint8Array> {
  const { pod, device, node } = given;
  const sources = { ...given, serviceVariables: serviceVariables(pod, services) };
  const outline = podOutline(pod);
  const containers = allContainers(pod).map((container, index) => {
    const settings = {
      ...outline.containers?.[index],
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
  return encodeBody(wire.PodSpec, {
    ...outline,
    sandbox: hasOwnNetwork(pod) ? { ...outline.sandbox, ranges: podRanges(device, node) } : outline.sandbox,
    requests: device.spec.borrowed && pod.spec.resources?.requests,
    containers: resolvedContainers,
    volumes: resolvedVolumes,
    services,
  });
}
