import type { DeviceFacts } from './device-info.ts';
import type { Entity } from './entity.ts';
import type { Action } from './config/facet.ts';
import { idsOf } from './ids.ts';
import type { PresenceUser } from './presence.ts';
import type { Property } from './property.ts';
import type { Space } from './space.ts';
import { BASE_STEPS } from './step-limiter.ts';

export interface Operation {
  entity: Entity;
  action: Action;
}

function operationsOf(entities: readonly Entity[]): Map<string, Operation> {
  const operations = entities.flatMap((entity) => entity.actions.map((action) => ({ entity, action })));
  return idsOf(operations, ({ action }) => action.name);
}

/** The entities that share an identifier. It is one thing. */
export class Device implements PresenceUser {
  readonly space: Space;
  readonly id: string;
  facts: DeviceFacts = {};
  entities: readonly Entity[] = [];

  constructor(space: Space, id: string) {
    this.space = space;
    this.id = id;
  }

  get properties(): Property[] {
    return this.entities.flatMap(({ properties }) => properties);
  }

  get operations(): Map<string, Operation> {
    return operationsOf(this.entities);
  }

  /**
   * Has these entities from now on. `store` is called once the host has taken them, and if either throws all stays as
   * it was, except that a new device has to be removed.
   */
  replace(entities: readonly Entity[], facts: DeviceFacts, store?: () => void): void {
    const properties = this.#describe(entities, facts);
    try {
      store?.();
    } catch (error) {
      this.#describe(this.entities, this.facts);
      throw error;
    }
    const shown = new Map(this.properties.map((each) => [each.id, each.value]));
    const earlier = new Set(this.entities);
    const added = entities.filter((each) => !earlier.delete(each));
    this.entities = entities;
    this.facts = facts;
    for (const [id, property] of properties) property.id = id;
    // Before the others stop, so that a presence that both use keeps what it knows.
    for (const entity of added) this.#start(entity, earlier);
    for (const entity of earlier) entity.stop();
    for (const [id, property] of properties) if (shown.get(id) !== property.value) property.repeat();
    this.settle();
    this.space.catchUp(added.flatMap(({ readers }) => readers).filter(({ value }) => value === undefined));
  }

  remove(): void {
    for (const entity of this.entities) entity.stop();
    this.entities = [];
    this.space.context.remove(this.id);
  }

  reconnected(): void {
    this.space.context.reconnected(this.id);
  }

  /** It is unavailable when all its entities are. One that only shows an availability topic does not count. */
  settle(): void {
    const { entities } = this;
    this.space.steps.spend(entities.length * BASE_STEPS);
    const topics = new Set(entities.flatMap(({ presences }) => presences.map(({ topic }) => topic)));
    const counts = ({ presences, readers, platform }: Entity): boolean =>
      presences.length > 0 ||
      !platform.endsWith('sensor') ||
      !readers.every(({ topic }) => topics.has(topic));
    const absences = entities.filter(counts).map(({ absence }) => absence);
    const absence = absences.includes(undefined) ? undefined : absences[0];
    this.space.context.setAvailable(this.id, absence === undefined, absence);
    for (const entity of entities) {
      const isHidden = absence === undefined && entity.absence !== undefined;
      if (isHidden === entity.isHidden) continue;
      entity.isHidden = isHidden;
      for (const reader of entity.readers) if (reader.value !== undefined) reader.repeat();
    }
  }

  #describe(entities: readonly Entity[], facts: DeviceFacts): Map<string, Property> {
    const properties = idsOf(
      entities.flatMap((each) => each.properties),
      ({ facet }) => facet.name,
    );
    this.space.context.describe(this.id, {
      ...facts,
      properties: [...properties].map(([id, property]) => property.describedAs(id)),
      operations: [...operationsOf(entities).keys()],
    });
    return properties;
  }

  #start(entity: Entity, replaced: Set<Entity>): void {
    const earlier = [...replaced].find(
      ({ id, platform }) => id === entity.id && platform === entity.platform,
    );
    entity.isHidden = earlier?.isHidden ?? false;
    for (const property of entity.properties) {
      const predecessor = earlier?.property(property.facet.name);
      if (predecessor) property.succeed(predecessor);
    }
    entity.start();
  }
}
