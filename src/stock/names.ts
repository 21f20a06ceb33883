import { createHash } from 'node:crypto';

const MAX_LENGTH = 63;
const HASH_LENGTH = 6;

/** In lower case, with a dash for each run of other characters than letters and digits. */
export function slugOf(id: string): string {
  return id
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-|-$/g, '');
}

export function hashedName(id: string, slug: string): string {
  const hash = createHash('sha256').update(id).digest('hex').slice(0, HASH_LENGTH);
  return slugOf(`${slug.slice(0, MAX_LENGTH - HASH_LENGTH - 1)}-${hash}`);
}

/**
 * A DNS label for each item, in their order. Items that would share one each get a hash of their key, so that no name,
 * and no desired value with it, depends on which came first.
 */
export function byName<T>(items: Iterable<T>, idOf: (item: T) => string, keyOf = idOf): Map<string, T> {
  const slugs = [...items].map((item) => ({ item, slug: slugOf(idOf(item)) }));
  const counts = new Map<string, number>();
  for (const { slug } of slugs) counts.set(slug, (counts.get(slug) ?? 0) + 1);
  return new Map(
    slugs.map(({ item, slug }) => {
      const isOwn = slug !== '' && slug.length <= MAX_LENGTH && counts.get(slug) === 1;
      return [isOwn ? slug : hashedName(keyOf(item), slug), item];
    }),
  );
}
