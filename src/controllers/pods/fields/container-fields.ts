import type { Container } from '../../../kube/objects.ts';
import { DEFAULT_MESSAGE_PATH } from '../../../protocol/vocabulary.ts';
import { CONTAINER_RESOURCES } from './limit-fields.ts';
import {
  alike,
  by,
  cannot,
  everywhere,
  honour,
  HONOURED,
  ignore,
  object,
  OF_THE_CLUSTER,
  plain,
  union,
  type Field,
  type Rule,
} from './rule.ts';
import { SECURITY_CONTEXT } from './security-fields.ts';
import { FIELD_REF, RESOURCE_FIELD_REF, VOLUME_MOUNTS } from './volume-fields.ts';

const NOT_ON_BASIC = by(honour, honour, ignore);
const REFERENCE = plain('name', 'optional');
const KEY_REFERENCE = plain('key', 'name', 'optional');

const ACTIONS = {
  exec: plain('command'),
  httpGet: object({
    ...alike(HONOURED, 'host', 'path', 'port', 'scheme'),
    httpHeaders: plain('name', 'value'),
  }),
  tcpSocket: plain('host', 'port'),
};
const HOOK = object({ ...ACTIONS, sleep: plain('seconds') });
const PROBE = object(
  {
    ...ACTIONS,
    ...alike(HONOURED, 'failureThreshold', 'initialDelaySeconds', 'periodSeconds', 'successThreshold'),
    ...alike(HONOURED, 'terminationGracePeriodSeconds', 'timeoutSeconds'),
    grpc: everywhere(ignore),
  },
  NOT_ON_BASIC,
);

/** A process listens where it likes, on the device's own addresses. */
const remapped: Rule<number> = (hostPort, site) =>
  ignore(
    site.container?.ports?.some((port) => port.hostPort === hostPort && port.containerPort !== hostPort),
    site,
  );

const sidecar: Rule<string> = (policy, { pod, container }) =>
  policy === 'Always' &&
  !pod.spec.containers.includes(container as Container) && { effect: 'impossible', detail: '(a sidecar)' };

export const CONTAINER: Field = object({
  ...alike(HONOURED, 'args', 'command', 'image', 'imagePullPolicy', 'name', 'stdin', 'stdinOnce'),
  env: object({
    ...alike(HONOURED, 'name', 'value'),
    valueFrom: union({
      configMapKeyRef: KEY_REFERENCE,
      fieldRef: FIELD_REF,
      fileKeyRef: everywhere(cannot),
      resourceFieldRef: RESOURCE_FIELD_REF,
      secretKeyRef: KEY_REFERENCE,
    }),
  }),
  envFrom: union({ configMapRef: REFERENCE, prefix: HONOURED, secretRef: REFERENCE }),
  lifecycle: object(
    { postStart: HOOK, preStop: HOOK, stopSignal: { ...by(honour, ignore, ignore), guest: ignore } },
    NOT_ON_BASIC,
  ),
  ...alike(PROBE, 'livenessProbe', 'readinessProbe', 'startupProbe'),
  ports: object({
    ...alike(HONOURED, 'containerPort', 'name', 'protocol'),
    hostIP: by(honour, ignore, ignore),
    hostPort: by(honour, remapped, remapped),
  }),
  // The API server resizes no running container whose status lacks its resources, as ours do.
  resizePolicy: OF_THE_CLUSTER,
  resources: CONTAINER_RESOURCES,
  // support.ts refuses these two for an agent that is too old, and a rule with an unknown action.
  restartPolicy: by(honour, honour, sidecar),
  restartPolicyRules: object({ action: HONOURED, exitCodes: plain('operator', 'values') }),
  securityContext: SECURITY_CONTEXT,
  terminationMessagePath: by(honour, honour, (path: string, site) =>
    ignore(path !== DEFAULT_MESSAGE_PATH, site),
  ),
  terminationMessagePolicy: HONOURED,
  tty: by(honour, honour, (tty: boolean, site) => ignore(tty && !site.container?.stdin, site)),
  volumeDevices: everywhere(cannot),
  volumeMounts: VOLUME_MOUNTS,
  workingDir: by(honour, honour, cannot),
});
