import type { KubeClient } from '../kube/client.ts';
import { pathOf, STRICT } from '../kube/paths.ts';
import type { EdgeDevice, EdgeDeviceSpecInput } from '../resources/edge-device.ts';
import { API_VERSION } from '../resources/names.ts';

export interface Registration {
  namespace: string;
  name: string;
  passwordHash?: string;
  labels?: Record<string, string>;
  spec?: EdgeDeviceSpecInput;
}

/** Creates an EdgeDevice that the password, or a key in its spec, lets in. */
export function registerDevice(client: KubeClient, registration: Registration): Promise<EdgeDevice> {
  const { namespace, name, passwordHash, labels, spec } = registration;
  return client.create(pathOf('edgedevices', { namespace }) + STRICT, {
    apiVersion: API_VERSION,
    kind: 'EdgeDevice',
    metadata: { name, labels },
    spec: { ...spec, auth: { ...spec?.auth, passwordHashes: passwordHash ? [passwordHash] : [] } },
  });
}
