import { isFields } from '../input/typed-fields.ts';
import type { Path } from '../input/yaml-documents.ts';

/** Written by the old cluster, and not by the manifest's author. */
const BOOKKEEPING =
  /^(apiVersion|kind|status|metadata\.(uid|resourceVersion|generation|creationTimestamp|selfLink|managedFields))(\.|$)/;

const REASONS: [field: RegExp, reason: string][] = [
  [
    /^spec\.connectivity\.mqtt\.(tlsSecretRef|userPassRef)\b/,
    "that was aranya's own login; the device gets a new password",
  ],
  [
    /^spec\.connectivity\.mqtt\.(broker|clientID|version|transport|keepaliveInterval|maxPayloadSize)$/,
    'devices dial the gateway; to keep a broker, start the gateway with --broker',
  ],
  [/^spec\.connectivity\.(grpc|amqp|azureIoTHub|gcpIoTCore)\b/, 'Motelet speaks only MQTT'],
  [
    /^spec\.connectivity\.(timers|backoff)\b/,
    'the gateway has its own timeouts, and each device its own back-off',
  ],
  [/^spec\.node\.cert\b/, "all Nodes share the gateway's kubelet certificate"],
  [/^spec\.node\.fieldHooks\b/, 'set the label in spec.node.labels, or from the device as ext info'],
  [/^spec\.node\.taints\.\d+\.timeAdded$/, 'the cluster sets it'],
  [/^spec\.(node|pod)\.rbac\b/, 'the gateway makes no roles; grant these permissions with RBAC of your own'],
  [/^spec\.pod\.timers\b/, 'pods are not polled'],
  [/^spec\.pod\.dns\b/, "a device has no DNS settings here; set each pod's dnsConfig"],
  [/^spec\.pod\.metrics\b/, "pods' usage needs no settings"],
  [/^spec\.storage\b/, 'there are no remote volumes; use a local PersistentVolume'],
  [/^spec\.network\b/, 'there is no mesh; pods reach the Services in spec.services through the link'],
  [/\.connector\.tls\b/, 'a Peripheral has no TLS settings'],
  [
    /\.operations\.\d+\.pseudoCommand$/,
    'an operation goes by its name: motelet peripheral run NAME OPERATION',
  ],
  [/^metadata\.(finalizers|ownerReferences|generateName|deletion\w+)$/, 'it belongs to the old object'],
];

/** Each field with a value in a part of a manifest that has no counterpart, and why it has none. */
export function lossesIn(path: Path, value: unknown): { path: Path; reason: string }[] {
  const field = path.join('.');
  const isEmpty = value === null || value === '' || (Array.isArray(value) && value.length === 0);
  if (isEmpty || BOOKKEEPING.test(field)) return [];
  if (isFields(value))
    return Object.entries(value).flatMap(([key, inner]) => lossesIn([...path, key], inner));
  const reason = REASONS.find(([pattern]) => pattern.test(field))?.[1];
  return [{ path, reason: reason ?? 'aranya has no such field; check its spelling and indentation' }];
}
