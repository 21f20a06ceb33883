import { FIELD_MANAGER } from '../kube/applied-fields.ts';
import type { KubeClient } from '../kube/client.ts';
import { FORBIDDEN, ignoring } from '../kube/errors.ts';
import { pathOf, STRICT } from '../kube/paths.ts';
import type { EdgeDevice, EdgeDeviceSpecInput } from '../resources/edge-device.ts';
import { API_VERSION } from '../resources/names.ts';

/** No stored object has it, so an apply that names it can only create. */
const NO_VERSION = '1';

export interface Registration {
  namespace: string;
  name: string;
  passwordHash?: string;
  labels?: Record<string, string>;
  spec?: EdgeDeviceSpecInput;
}

/** Creates an EdgeDevice that the password, or a key in its spec, lets in. Rejects with a conflict if it exists. */
export async function registerDevice(client: KubeClient, registration: Registration): Promise<EdgeDevice> {
  const { namespace, name, passwordHash, labels, spec } = registration;
  const body = {
    apiVersion: API_VERSION,
    kind: 'EdgeDevice',
    metadata: { name, labels },
    spec: { ...spec, auth: { ...spec?.auth, passwordHashes: passwordHash ? [passwordHash] : undefined } },
  };
  // Whoever creates an object owns its defaults too, and a server-side apply that sets one would conflict.
  const applying = client.patch<EdgeDevice>(
    `${pathOf('edgedevices', { namespace, name })}${STRICT}&fieldManager=${FIELD_MANAGER}&force=true`,
    'apply',
    { ...body, metadata: { ...body.metadata, resourceVersion: NO_VERSION } },
  );
  // The permission to create is enough for this.
  return (
    (await ignoring([FORBIDDEN], applying)) ??
    client.create(pathOf('edgedevices', { namespace }) + STRICT, body)
  );
}
