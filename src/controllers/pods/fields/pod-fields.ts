// Every field of a pod's spec that we know, and what each runner does with it. Any other field is refused.
import { CONTAINER } from './container-fields.ts';
import { POD_RESOURCES } from './limit-fields.ts';
import {
  alike,
  by,
  everywhere,
  honour,
  HONOURED,
  ignore,
  object,
  OF_THE_CLUSTER,
  plain,
  refuse,
  type Field,
  type Rule,
} from './rule.ts';
import { POD_SECURITY_CONTEXT } from './security-fields.ts';
import { VOLUME } from './volume-fields.ts';

const OF_CONTAINERS = by(honour, ignore, ignore);

const otherSystem: Rule<string> = (name, { os = 'linux' }) =>
  name !== os && { effect: 'refused', detail: `${name} (it runs ${os})` };

const otherHandler: Rule<string> = (name, site) =>
  name !== '' &&
  !site.isOurRuntimeClass(name) && { effect: 'refused', detail: `${name} (its handler is not "motelet")` };

export const POD_SPEC: Field = object({
  ...alike(
    OF_THE_CLUSTER,
    'affinity',
    'nodeName',
    'nodeSelector',
    'overhead',
    'preemptionPolicy',
    'priority',
  ),
  ...alike(OF_THE_CLUSTER, 'priorityClassName', 'schedulerName', 'schedulingGates', 'tolerations'),
  ...alike(OF_THE_CLUSTER, 'topologySpreadConstraints'),
  ...alike(HONOURED, 'activeDeadlineSeconds', 'dnsPolicy', 'enableServiceLinks', 'hostname', 'restartPolicy'),
  ...alike(HONOURED, 'serviceAccount', 'serviceAccountName', 'terminationGracePeriodSeconds'),
  // A process is in the host's namespaces in any case.
  ...alike(HONOURED, 'hostIPC', 'hostNetwork', 'hostPID', 'shareProcessNamespace'),
  automountServiceAccountToken: by(honour, honour, ignore),
  containers: CONTAINER,
  dnsConfig: object(
    { ...alike(HONOURED, 'nameservers', 'searches'), options: plain('name', 'value') },
    OF_CONTAINERS,
  ),
  ephemeralContainers: everywhere(ignore),
  hostAliases: { ...plain('hostnames', 'ip'), basic: ignore },
  hostnameOverride: {
    ...by(honour, refuse, refuse),
    guest: (name: string) => name.includes('.') && { effect: 'refused', detail: 'with a dot' },
  },
  hostUsers: everywhere((isShared: boolean) => !isShared && { effect: 'refused', detail: 'false' }),
  imagePullSecrets: plain('name'),
  initContainers: CONTAINER,
  os: object({ name: everywhere(otherSystem) }),
  readinessGates: plain('conditionType'),
  resourceClaims: everywhere(refuse),
  resources: POD_RESOURCES,
  runtimeClassName: everywhere(otherHandler),
  securityContext: POD_SECURITY_CONTEXT,
  setHostnameAsFQDN: { ...OF_CONTAINERS, guest: ignore },
  subdomain: { ...OF_CONTAINERS, guest: ignore },
  volumes: VOLUME,
});
