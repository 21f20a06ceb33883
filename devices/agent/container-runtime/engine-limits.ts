import { wire } from '../../../src/protocol/envelope.ts';
import type { EngineClient } from '../engine/client.ts';
import { readSystemFile } from '../../system/system-info.ts';

const { Lack } = wire.EngineStatus;
const RESOURCES = ['memory', 'cpu'] as const;

type Resource = (typeof RESOURCES)[number];

/** Of the answer to /info. */
export interface LimitSupport {
  MemoryLimit?: boolean;
  CpuCfsQuota?: boolean;
  SecurityOptions?: string[] | null;
}

interface PodmanInfo {
  host?: { cgroupVersion?: string; cgroupControllers?: string[] | null; security?: { rootless?: boolean } };
}

/** What an engine says when it creates a container without the limit. That about swap leaves the memory limit in force. */
const DISCARDED: Record<Resource, RegExp> = {
  memory: /not support memory limit/i,
  cpu: /not support CPU CFS/i,
};

async function supportOf(
  client: EngineClient,
  info: LimitSupport,
): Promise<Record<Resource | 'isRootless', boolean>> {
  const stated = { memory: info.MemoryLimit !== false, cpu: info.CpuCfsQuota !== false };
  if (!client.isPodman)
    return { ...stated, isRootless: info.SecurityOptions?.includes('name=rootless') ?? false };
  // Podman's answer to /info holds only for a root engine on cgroup v1.
  const { host = {} } = await client.call<PodmanInfo>({ path: '/libpod/info' });
  const has = (resource: Resource): boolean =>
    (host.cgroupControllers?.includes(resource) ?? false) &&
    (host.cgroupVersion === 'v2' || stated[resource]);
  return { memory: has('memory'), cpu: has('cpu'), isRootless: host.security?.rootless ?? false };
}

/** The limits that the engine cannot enforce. */
export class EngineLimits {
  #isRootless = false;
  #lacks: Partial<Record<Resource, wire.EngineStatus.Lack>> = {};

  get status(): Pick<wire.EngineStatus.$Properties, 'memoryLimit' | 'cpuLimit'> {
    return { memoryLimit: this.#lacks.memory, cpuLimit: this.#lacks.cpu };
  }

  /** Call it each time that the engine has come up. */
  async read(client: EngineClient, info: LimitSupport): Promise<void> {
    const support = await supportOf(client, info);
    this.#isRootless = support.isRootless;
    this.#lacks = {};
    for (const resource of RESOURCES) if (!support[resource]) this.#noteLack(resource);
  }

  /** Takes in a warning from the creation of a container. */
  heed(warning: string): void {
    for (const resource of RESOURCES) if (DISCARDED[resource].test(warning)) this.#noteLack(resource);
  }

  /** On cgroup v2, Podman would fail a container for a limit that the kernel has no controller for. */
  enforceable(oci: wire.ImageRun.$Properties): wire.ImageRun.$Properties {
    return {
      ...oci,
      ...(this.#lacks.memory === Lack.NO_CONTROLLER && { memoryLimitBytes: 0 }),
      ...(this.#lacks.cpu === Lack.NO_CONTROLLER && { cpuLimitMillis: 0 }),
    };
  }

  #noteLack(resource: Resource): void {
    // On cgroup v2 this tells a controller that the kernel lacks from one that the user was not given.
    const controllers = readSystemFile('/sys/fs/cgroup/cgroup.controllers');
    const isInKernel = !controllers || controllers.split(/\s+/).includes(resource);
    this.#lacks[resource] = this.#isRootless && isInKernel ? Lack.ROOTLESS : Lack.NO_CONTROLLER;
  }
}
