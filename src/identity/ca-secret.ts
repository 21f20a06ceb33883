import { randomBytes } from 'node:crypto';
import type { DataObject } from '../kube/objects.ts';
import { createCa, sinceEpoch } from '../pki/certificates.ts';
import { Signer, type KeyPair } from '../pki/signer.ts';
import { GROUP } from '../resources/names.ts';
import { decodeText } from '../formats/decode-text.ts';

/** Of the Secret, and of the ConfigMap beside it that holds only what is public. */
export const CA_NAME = 'motelet-ca';
export const PUBLISHED_KEY = 'ca.crt';
const FORMAT = `${GROUP}/format`;
/** Each adds a certificate to every handshake. A device that has missed more rotations must join again. */
export const MAX_RETIRED = 4;
/** Devices trust a CA's key until it is rotated, whatever the dates in a supplied certificate. */
export const TRUSTED_FOR_MS = 50 * 365 * 86_400_000;

/** The Secret's content. One of type kubernetes.io/tls with only the first two keys is a supplied CA. */
export interface StoredCa extends KeyPair {
  /** Newest first: each CA's key, signed by the one before it. */
  links: string[];
  /** Newest first: the earlier CAs, without their keys. */
  retired: string[];
}

const certificatesIn = (text: string): string[] =>
  text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g)?.map((each) => `${each}\n`) ?? [];

export function readCa({ metadata, data = {} }: DataObject): StoredCa {
  const format = metadata.annotations?.[FORMAT] ?? '1';
  if (format !== '1') throw new Error(`it has the format ${format}, from a later version`);
  const text = (key: string): string => decodeText(Buffer.from(data[key] ?? '', 'base64'));
  const [links, retired] = ['links.crt', 'retired.crt'].map((key) => certificatesIn(text(key))) as [
    string[],
    string[],
  ];
  return { cert: text('tls.crt'), key: text('tls.key'), links, retired };
}

/** The body that creates the Secret or, as a merge patch, changes it. */
export function caSecret({ cert, key, links, retired }: StoredCa): {
  metadata: { name: string; annotations: object };
  data: object;
} {
  const texts = {
    'tls.crt': cert,
    'tls.key': key,
    'links.crt': links.join(''),
    'retired.crt': retired.join(''),
  };
  const data = Object.fromEntries(
    Object.entries(texts).map(([name, text]) => [name, Buffer.from(text).toString('base64')]),
  );
  return { metadata: { name: CA_NAME, annotations: { [FORMAT]: '1' } }, data };
}

export function newCa(): Promise<KeyPair> {
  return createCa(`motelet-ca-${randomBytes(4).toString('hex')}`, sinceEpoch(TRUSTED_FOR_MS));
}

/** The old CA vouches for the new, so a device that knows only the old still trusts the gateway. */
export async function rotated(old: StoredCa, next: KeyPair): Promise<StoredCa> {
  const link = await (await Signer.load(old)).vouchFor(await Signer.load(next), sinceEpoch(TRUSTED_FOR_MS));
  return {
    ...next,
    links: [link, ...old.links].slice(0, MAX_RETIRED),
    retired: [...certificatesIn(old.cert).slice(0, 1), ...old.retired].slice(0, MAX_RETIRED),
  };
}
