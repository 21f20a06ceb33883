import { isHugePages } from '../../../kube/pod-facts.ts';
import { PERIPHERAL_PREFIX } from '../../../resources/names.ts';
import { parseQuantity } from '../../../resources/quantity.ts';
import {
  by,
  everywhere,
  HONOURED,
  ignore,
  object,
  OF_THE_CLUSTER,
  refuse,
  type Field,
  type Rule,
  type Verdict,
} from './rule.ts';
import type { EngineReport, LimitedResource } from '../../../session/node-info.ts';

const unenforced = (cause: string, fix: string): Verdict => ({ effect: 'unenforced', cause, fix });

const NO_CONTROLLER: Record<LimitedResource, Verdict> = {
  memory: unenforced(
    'the kernel has no memory controller',
    "add cgroup_enable=memory to the kernel's command line (on Raspberry Pi OS, in /boot/firmware/cmdline.txt) and reboot",
  ),
  cpu: unenforced(
    'the kernel has no CFS quota',
    'boot a kernel that has the cpu controller and CONFIG_CFS_BANDWIDTH',
  ),
};
const ROOTLESS = unenforced(
  'the engine is rootless and has not been given the controller',
  'run the engine as root, or on cgroup v2 set Delegate=cpu memory for user@.service',
);

/** Why the engine cannot enforce a limit on the resource, if it has said so. */
export function engineVerdict(
  engine: EngineReport | undefined,
  resource: LimitedResource,
): Verdict | undefined {
  const lack = engine?.lacks[resource];
  return lack && (lack === 'rootless' ? ROOTLESS : NO_CONTROLLER[resource]);
}

/** A limit of 0 is none. */
function limit(verdict: Verdict): Rule<string> {
  return (amount) => parseQuantity(amount) > 0n && verdict;
}

const OF_PROCESS = limit(
  unenforced('a process has no cgroup of its own', 'run the pod from a container image'),
);
const OF_BASIC = limit(
  unenforced(
    'the device only runs commands',
    'run the pod from a container image, on a device with our agent',
  ),
);
const OF_POD = everywhere(
  limit(unenforced('a pod has no cgroup of its own', "move the pod's limits to its containers")),
);
const OF_HUGE_PAGES = everywhere(
  limit(unenforced('huge pages are not counted', 'limit them for the whole device with vm.nr_hugepages')),
);

export const DISK_LIMIT = everywhere(
  limit(
    unenforced(
      "a pod's use of the disk is not measured",
      'write to an emptyDir with medium Memory and a sizeLimit, or to a local volume on a partition of its own',
    ),
  ),
);

function containerLimit(resource: string): Field {
  if (resource === 'cpu' || resource === 'memory') {
    const ofEngine: Rule<string> = (amount, { engine }) =>
      parseQuantity(amount) > 0n && engineVerdict(engine, resource);
    return by(ofEngine, OF_PROCESS, OF_BASIC);
  }
  if (resource === 'ephemeral-storage') return DISK_LIMIT;
  if (isHugePages(resource)) return OF_HUGE_PAGES;
  // An extended resource is counted, and the pod is given nothing for it.
  return resource.startsWith(PERIPHERAL_PREFIX) ? HONOURED : everywhere(ignore);
}

function resources(entry: (resource: string) => Field): Field {
  return object({ claims: everywhere(refuse), limits: { ...HONOURED, entry }, requests: OF_THE_CLUSTER });
}

export const CONTAINER_RESOURCES = resources(containerLimit);
export const POD_RESOURCES = resources((resource) => (isHugePages(resource) ? OF_HUGE_PAGES : OF_POD));
