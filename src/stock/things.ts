import type { StockDialectName } from '../resources/stock-dialects.ts';
import { KnownThing } from './known-thing.ts';
import { STOCK_LIMITS, requireWithin } from './limits.ts';
import { byName } from './names.ts';
import type { ThingDescription } from './thing.ts';

/** All the things of one host, within STOCK_LIMITS. */
export class Things {
  /** Of all things together. */
  propertyCount = 0;
  readonly #byDialect = new Map<StockDialectName, Map<string, KnownThing>>();
  #size = 0;

  get(dialect: StockDialectName, id: string): KnownThing | undefined {
    return this.#byDialect.get(dialect)?.get(id);
  }

  values(): KnownThing[] {
    return [...this.#byDialect.values()].flatMap((things) => [...things.values()]);
  }

  /** Those that devices have described, by the last part of their Peripherals' names. */
  discovered(): Map<string, KnownThing> {
    return byName(
      this.values().filter(({ dialect }) => dialect !== 'plain'),
      ({ id }) => id,
      ({ dialect, id }) => `${dialect}/${id}`,
    );
  }

  /** Changes nothing if it throws. */
  describe(dialect: StockDialectName, id: string, description: ThingDescription): KnownThing {
    const known = this.get(dialect, id);
    const { properties, operations = [] } = description;
    const others = this.propertyCount - (known?.properties.size ?? 0);
    if (!known) requireWithin(this.#size + 1, STOCK_LIMITS.things, 'devices');
    requireWithin(id.length, STOCK_LIMITS.idLength, 'characters in an id');
    requireWithin(properties.length, STOCK_LIMITS.propertiesOfThing, 'properties of one device');
    requireWithin(operations.length, STOCK_LIMITS.operationsOfThing, 'operations of one device');
    requireWithin(others + properties.length, STOCK_LIMITS.properties, 'properties in all');
    const thing = known ?? this.#add(new KnownThing(dialect, id));
    thing.describe(description);
    this.propertyCount = others + thing.properties.size;
    return thing;
  }

  remove(thing: KnownThing): void {
    thing.isRemoved = true;
    this.#byDialect.get(thing.dialect)?.delete(thing.id);
    this.#size--;
    this.propertyCount -= thing.properties.size;
  }

  #add(thing: KnownThing): KnownThing {
    const things = this.#byDialect.get(thing.dialect) ?? new Map<string, KnownThing>();
    this.#byDialect.set(thing.dialect, things.set(thing.id, thing));
    this.#size++;
    return thing;
  }
}
