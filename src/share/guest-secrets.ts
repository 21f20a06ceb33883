import type { Container, Volume } from '../kube/objects.ts';
import type { wire } from '../protocol/envelope.ts';
import { parseImageName } from '../protocol/image-name.ts';
import { shortHash } from '../protocol/pod-hashes.ts';
import { HOST_IP_MARKS, POD_IP_MARKS } from '../protocol/vocabulary.ts';

const KEY_PATTERN = /^(?!\.\.?$|\.\.)[-._a-zA-Z0-9]{1,253}$/;
const ADDRESS_VARIABLES = [
  { name: 'MOTELET_POD_IP', mark: POD_IP_MARKS.first, fieldPath: 'status.podIP' },
  { name: 'MOTELET_POD_IPS', mark: POD_IP_MARKS.all, fieldPath: 'status.podIPs' },
  { name: 'MOTELET_HOST_IP', mark: HOST_IP_MARKS.first, fieldPath: 'status.hostIP' },
  { name: 'MOTELET_HOST_IPS', mark: HOST_IP_MARKS.all, fieldPath: 'status.hostIPs' },
];

export interface SecretBody {
  type?: string;
  data: Record<string, string>;
}

const keyFor = (text: string): string => shortHash(Buffer.from(text));
const base64 = (content: string | Uint8Array = ''): string => Buffer.from(content).toString('base64');
const hasMark = (text: string): boolean => ADDRESS_VARIABLES.some(({ mark }) => text.includes(mark));

/** Text that the borrower has expanded already, so that the lender expands nothing in it but addresses. */
export function literal(text: string): string {
  return ADDRESS_VARIABLES.reduce(
    (result, { name, mark }) => result.replaceAll(mark, () => `$(${name})`),
    text.replaceAll('$', '$$$$'),
  );
}

/** Collects what a guest brings along into Secrets of its own. Their names are made here, never by the borrower. */
export class GuestSecrets {
  readonly all = new Map<string, SecretBody>();
  readonly #podName: string;

  constructor(podName: string) {
    this.#podName = podName;
  }

  environmentOf({
    name: container,
    env = {},
    command = [],
    oci,
  }: wire.ContainerSpec.$Properties): Container['env'] {
    const texts = [...Object.values(env), ...command, ...(oci?.args ?? [])];
    const used = ADDRESS_VARIABLES.filter(({ mark }) => texts.some((text) => text.includes(mark)));
    const addresses = used.map(({ name, fieldPath }) => ({
      name,
      valueFrom: { fieldRef: { fieldPath } },
    }));
    const variables = Object.entries(env).map(([name, value]) => {
      if (hasMark(value)) return { name, value: literal(value) };
      const key = keyFor(`${container} ${name}`);
      // Optional, since a later version of the pod may no longer have it.
      return {
        name,
        valueFrom: {
          secretKeyRef: { name: this.#add('env', { [key]: base64(value) }), key, optional: true },
        },
      };
    });
    return [...addresses, ...variables];
  }

  /** Where it can, the volume lists no items, so that files which the borrower adds later appear. */
  volumeOf(volume: string, files: wire.Volume.File.$Properties[]): Volume['secret'] {
    const [{ mode: defaultMode } = {}] = files;
    const isPlain = files.every(({ path = '', mode }) => KEY_PATTERN.test(path) && mode === defaultMode);
    const items = files.map(({ path = '', mode, content }) => ({
      key: KEY_PATTERN.test(path) ? path : keyFor(path),
      path,
      mode,
      content,
    }));
    const secretName = this.#add(
      keyFor(volume).slice(0, 8),
      Object.fromEntries(items.map(({ key, content }) => [key, base64(content)])),
    );
    return isPlain
      ? { secretName, defaultMode }
      : { secretName, optional: true, items: items.map(({ key, path, mode }) => ({ key, path, mode })) };
  }

  pullSecretsOf(containers: wire.ContainerSpec.$Properties[]): { name: string }[] {
    const logins = containers.flatMap(({ oci }) =>
      (oci?.logins ?? []).map((login) => ({ login, image: parseImageName(oci?.image ?? '') })),
    );
    return logins.flatMap(({ login: { username, password, identityToken: identitytoken }, image }, at) => {
      if (!image) return [];
      const config = {
        auths: { [`${image.registry}/${image.path}`]: { username, password, identitytoken } },
      };
      return {
        name: this.#add(
          `pull-${at}`,
          { '.dockerconfigjson': base64(JSON.stringify(config)) },
          'kubernetes.io/dockerconfigjson',
        ),
      };
    });
  }

  #add(suffix: string, data: Record<string, string>, type?: string): string {
    const name = `${this.#podName}-${suffix}`;
    this.all.set(name, { type, data: { ...this.all.get(name)?.data, ...data } });
    return name;
  }
}
