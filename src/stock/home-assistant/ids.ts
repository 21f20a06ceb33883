import type { Entity } from './entity.ts';

/** From the shortest to one that no other entity has. */
const QUALIFIERS: ((entity: Entity) => string)[] = [
  ({ id }) => id,
  ({ id, platform }) => `${id} ${platform}`,
  ({ id, key }) => `${id} ${key}`,
];

/**
 * Gives each part of a device's entities an id: the entity's own, with the part's name after it. Those that would share
 * one all get a longer one, so that no id depends on which came first.
 */
export function idsOf<Part extends { entity: Entity }>(
  parts: readonly Part[],
  nameOf: (part: Part) => string | undefined,
): Map<string, Part> {
  const ids = new Map<Part, string>();
  const taken = new Set<string>();
  for (const qualify of QUALIFIERS) {
    const claims = new Map<string, Part | undefined>();
    for (const part of parts.filter((each) => !ids.has(each))) {
      const name = nameOf(part);
      const id = name ? `${qualify(part.entity)} ${name}` : qualify(part.entity);
      claims.set(id, claims.has(id) || taken.has(id) ? undefined : part);
    }
    for (const [id, part] of claims) {
      taken.add(id);
      if (part) ids.set(part, id);
    }
    if (ids.size === parts.length) break;
  }
  return new Map(parts.flatMap((part) => (ids.has(part) ? [[ids.get(part) as string, part]] : [])));
}
