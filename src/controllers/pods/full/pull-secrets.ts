import * as z from 'zod';
import { decodeText } from '../../../formats/decode-text.ts';
import type { Container, DataObject } from '../../../kube/objects.ts';
import { canonicalRegistry, parseImageName, type ImageName } from '../../../protocol/image-name.ts';
import type { Sources } from '../spec/environment.ts';
import { valuesOf } from '../spec/references.ts';
import type { RegistryLogin } from '../../../session/pod-spec.ts';

const text = z.string().optional();
const entries = z.record(
  z.string(),
  z.object({ username: text, password: text, auth: text, identitytoken: text }),
);

/** Whether a key of a Docker config covers the image. As on a kubelet, "*" stands for one part of a host's name. */
function covers(key: string, { registry, path }: ImageName): boolean {
  const [host = '', ...prefix] = key.replace(/^https?:\/\//, '').split('/');
  const wanted = prefix.filter((part, index) => part && !(index === 0 && /^v[12]$/.test(part)));
  const pattern = canonicalRegistry(host).replace(/[^\w-]/g, (sign) =>
    sign === '*' ? '[^.:]*' : `\\${sign}`,
  );
  return (
    new RegExp(`^${pattern}$`, 'i').test(registry) &&
    wanted.every((part, index) => path.split('/')[index] === part)
  );
}

/** Those in the Secret that are for this image, the most specific first. Undefined if it is no Docker config. */
export function loginsIn(secret: Partial<DataObject>, image: ImageName): RegistryLogin[] | undefined {
  const values = valuesOf('Secret', secret);
  let parsed: z.infer<typeof entries>;
  try {
    const modern = values.get('.dockerconfigjson');
    const legacy = values.get('.dockercfg');
    const json = JSON.parse(decodeText(modern ?? legacy ?? new Uint8Array())) as { auths?: unknown };
    parsed = entries.parse(modern ? json.auths : json);
  } catch {
    return undefined;
  }
  return Object.entries(parsed)
    .filter(([key]) => covers(key, image))
    .sort(([a], [b]) => b.length - a.length)
    .map(([, { auth, identitytoken: identityToken, ...given }]) => {
      const [username, password] = Buffer.from(auth ?? '', 'base64')
        .toString()
        .split(/:(.*)/s);
      return { ...(auth ? { username, password } : given), identityToken };
    });
}

/** The device gets only the logins for this container's registry, and none if it will not pull. */
export async function loginsFor(
  container: Container,
  { pod, read, warn }: Sources,
): Promise<RegistryLogin[]> {
  const image = parseImageName(container.image ?? '');
  if (!image || container.imagePullPolicy === 'Never') return [];
  const logins: RegistryLogin[] = [];
  for (const { name = '' } of pod.spec.imagePullSecrets ?? []) {
    const secret = name ? await read('Secret', name) : undefined;
    const found = secret && loginsIn(secret, image);
    const message = `The image pull secret "${name}" ${secret ? 'is not a Docker config' : 'does not exist'}`;
    if (!found) warn({ reason: 'FailedToRetrieveImagePullSecret', message });
    logins.push(...(found ?? []));
  }
  return logins;
}
