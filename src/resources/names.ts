export const GROUP = 'motelet.dev';
export const API_VERSION = `${GROUP}/v1alpha1`;

/** The label and the NoSchedule taint of every device's Node; the value is the device's namespace. */
export const NAMESPACE_KEY = `${GROUP}/namespace`;
/** On a Namespace: the namespaces whose devices may run its pods, comma-separated. */
export const DEVICE_NAMESPACES_ANNOTATION = `${GROUP}/device-namespaces`;
/** The label and the PreferNoSchedule taint of a stock device's Node, which runs no programs. */
export const DIALECT_KEY = `${GROUP}/dialect`;
export const SIMULATED_LABEL = `${GROUP}/simulated`;
export const MANAGED_BY_LABEL = 'app.kubernetes.io/managed-by';

/** On a pod: the FleetJob that it runs for, or the device whose install job it is. */
export const FLEET_JOB_LABEL = `${GROUP}/fleet-job`;
export const INSTALL_LABEL = `${GROUP}/install`;
/** In a FleetJob's `waitingFor`: nothing keeps the device but the rollout. */
export const QUEUED = 'Turn';
/** The NoSchedule taint of a Node whose install job has not succeeded. */
export const INSTALLING_TAINT = `${GROUP}/installing`;
/** On a Node: "true" while its cordon is ours, and "overruled" once an operator has lifted that. */
export const CORDON_ANNOTATION = `${GROUP}/cordoned`;
/** On an EdgeDevice: its deletion is meant, and stops its services too. */
export const RETIRE_ANNOTATION = `${GROUP}/retire`;
/** On the Nodes of a DevicePool: its name, its type of GPU, and a NoSchedule taint while one is drained. */
export const POOL_LABEL = `${GROUP}/pool`;
export const GPU_LABEL = `${GROUP}/gpu`;
export const PARKING_TAINT = `${GROUP}/parking`;
/** On a borrowed Node: its Advertisement, and a NoSchedule taint while it is drained. */
export const ADVERTISEMENT_LABEL = `${GROUP}/advertisement`;
export const WITHDRAWN_TAINT = `${GROUP}/withdrawn`;
/** In the lender's cluster, on a borrower's pod and its Secrets: the pod's name there. */
export const GUEST_LABEL = `${GROUP}/guest`;
/** On a process pod, such as a lender's guest, that may name no user or group of its device. */
export const NO_ACCOUNTS_ANNOTATION = `${GROUP}/no-accounts`;
export const ALLOW_PREFIX = `allow.${GROUP}/`;
/** The only one that the autoscaler takes for a GPU. */
export const GPU_RESOURCE = 'nvidia.com/gpu';
export const ROLE_PREFIX = 'node-role.kubernetes.io/';
/** With a check's name behind it, the type of its condition. */
export const CHECK_PREFIX = `health.${GROUP}/`;

/** With a class behind it, an extended resource. */
export const PERIPHERAL_PREFIX = `peripheral.${GROUP}/`;
/** In a host pod, the gateway takes this command for a peripheral's operation. */
export const OPERATION_COMMAND = 'motelet.internal/peripheral';

export const GATEWAY_NAMESPACE = 'motelet-system';
export const CLUSTER_DOMAIN = 'cluster.local';

export const HOST_IMAGE = 'motelet.internal/host';
export const HOSTEXEC_IMAGE = 'virtualimage.arhat.dev/hostexec';

/** The handler of the RuntimeClasses whose pods a device runs. */
export const RUNTIME_HANDLER = 'motelet';

/** The condition of an EdgeDevice that is False while its host pod is refused. */
export const HOST_POD_CREATED = 'HostPodCreated';

export function runtimeClassName(namespace: string): string {
  return `motelet-${namespace}`;
}

const DNS_LABEL = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
export const DNS_LABEL_PATTERN = new RegExp(`^${DNS_LABEL}$`);
export const DNS_NAME_PATTERN = new RegExp(`^${DNS_LABEL}(\\.${DNS_LABEL})*$`);
export const LABEL_VALUE_PATTERN = /^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$/;

export function isDeviceName(name: string): boolean {
  return name.length <= 63 && DNS_NAME_PATTERN.test(name);
}

/** k3s answers for each Node's name in cluster DNS, ahead of Services and of the outside world. */
export function unshadowingName(name: string): string {
  return name === 'localhost' ? 'localhost-device' : name.replaceAll('.', '-');
}

export function isLabelValue(value: string): boolean {
  return value.length <= 63 && LABEL_VALUE_PATTERN.test(value);
}

/** Whether Kubernetes takes it as the key of a label, an annotation or a taint. */
export function isQualifiedName(key: string): boolean {
  const parts = key.split('/');
  const name = parts.pop() ?? '';
  const prefixIsValid = parts.every((prefix) => prefix.length <= 253 && DNS_NAME_PATTERN.test(prefix));
  return parts.length <= 1 && prefixIsValid && name !== '' && isLabelValue(name);
}

/** Whether the key's prefix is one of the domains or a subdomain of one. */
export function isUnderDomain(key: string, domains: readonly string[]): boolean {
  const prefix = key.slice(0, Math.max(0, key.indexOf('/')));
  return domains.some((domain) => prefix === domain || prefix.endsWith(`.${domain}`));
}
