import { asyncScheduler, type SchedulerLike, type Subscription } from 'rxjs';
import { nodeNameOf, ownerOf } from '../../kube/device-nodes.ts';
import { keyOf, type Node, type Pod } from '../../kube/objects.ts';
import { isOver } from '../../kube/pod-facts.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import { deviceKeyOf, type Peripheral } from '../../resources/peripheral.ts';
import type { FleetEntry, PlacedPod } from './entry.ts';
import { Generations, type Changes } from './generations.ts';
import { IndexedStore } from './indexed-store.ts';

/** As long as a request to the API server may take, and a little more. */
const ASSUMED_FOR_MS = 45_000;

/** What a watch tells: one side is undefined for a new or a deleted object. */
type Handler<T> = (current: T | undefined, previous?: T) => void;

interface Source<T> {
  onChange(handler: Handler<T>, until?: AbortSignal): void;
}

export interface FleetStoreOptions {
  /** Ends its listening. */
  until?: AbortSignal;
  scheduler?: SchedulerLike;
  maxTombstones?: number;
}

export interface FleetSources {
  devices: Source<EdgeDevice>;
  nodes: Source<Node>;
  pods: Source<Pod>;
  peripherals: Source<Peripheral>;
}

/**
 * One entry for each device, merged from objects that may arrive in any order. An entry depends only on
 * the objects that there are now, never on how they came. The store counts; it places nothing.
 */
export class FleetStore {
  readonly #entries: Generations<FleetEntry>;
  readonly #nodes = new Map<string, Node>();
  /** By the name of the Node that they want. */
  readonly #devices = new IndexedStore<EdgeDevice>();
  readonly #peripherals = new IndexedStore<Peripheral>();
  /** By their node's name; assumed ones too. */
  readonly #pods = new IndexedStore<PlacedPod>();
  readonly #expiries = new Map<string, Subscription>();
  readonly #listeners: Handler<FleetEntry>[] = [];
  readonly #scheduler: SchedulerLike;

  constructor(sources: FleetSources, options: FleetStoreOptions = {}) {
    this.#scheduler = options.scheduler ?? asyncScheduler;
    this.#entries = new Generations(options.maxTombstones);
    sources.nodes.onChange((node, previous) => {
      const { name } = ((node ?? previous) as Node).metadata;
      if (node) this.#nodes.set(name, node);
      else this.#nodes.delete(name);
      this.#merge(name);
    }, options.until);
    sources.devices.onChange((device, previous) => {
      const key = keyOf((device ?? previous) as EdgeDevice);
      if (!device) this.#put(key, undefined);
      for (const nodeName of this.#devices.put(key, device && [nodeNameOf(device), device]))
        this.#merge(nodeName);
    }, options.until);
    sources.peripherals.onChange((peripheral, previous) => {
      const key = keyOf((peripheral ?? previous) as Peripheral);
      for (const device of this.#peripherals.put(key, peripheral && [deviceKeyOf(peripheral), peripheral])) {
        const nodeName = this.#devices.indexOf(device);
        if (nodeName) this.#merge(nodeName);
      }
    }, options.until);
    sources.pods.onChange((pod, previous) => {
      const key = keyOf((pod ?? previous) as Pod);
      // News of an earlier pod of that name says nothing of the one that is assumed.
      if (pod || !this.#expiries.has(key)) this.#place(key, pod && !isOver(pod) ? pod : undefined);
    }, options.until);
  }

  get(key: string): FleetEntry | undefined {
    return this.#entries.get(key);
  }

  /** From generation 0, that is every entry. */
  changesSince(generation: number): Changes<FleetEntry> {
    return this.#entries.since(generation);
  }

  /** The listener must not block or throw. */
  onChange(handler: Handler<FleetEntry>): void {
    this.#listeners.push(handler);
  }

  /** Counts a pod that is about to be created, until the watch brings it, it is forgotten, or it expires. */
  assume(pod: PlacedPod): void {
    const key = keyOf(pod);
    if (this.#pods.indexOf(key) !== undefined) throw new Error(`pod ${key} is counted already`);
    this.#place(key, pod);
    this.#expiries.set(
      key,
      this.#scheduler.schedule(() => this.forget(pod), ASSUMED_FOR_MS),
    );
  }

  /** Does nothing unless the pod is still only assumed. */
  forget(pod: PlacedPod): void {
    if (this.#expiries.has(keyOf(pod))) this.#place(keyOf(pod), undefined);
  }

  #place(key: string, pod: PlacedPod | undefined): void {
    this.#expiries.get(key)?.unsubscribe();
    this.#expiries.delete(key);
    for (const nodeName of this.#pods.put(key, pod && [pod.spec.nodeName, pod])) this.#merge(nodeName);
  }

  #merge(nodeName: string): void {
    const node = this.#nodes.get(nodeName);
    const devices = this.#devices.on(nodeName);
    const pods = this.#pods.on(nodeName);
    const hadIt = devices.find(({ status }) => status?.nodeName === nodeName) ?? devices[0];
    const holder = node ? ownerOf(node) : hadIt && keyOf(hadIt);
    for (const device of devices) {
      const key = keyOf(device);
      const owned = key === holder ? { node, pods } : { node: undefined, pods: [] };
      this.#put(key, { key, nodeName, device, peripherals: this.#peripherals.on(key), ...owned });
    }
    const isLeftBehind =
      !devices.some((device) => keyOf(device) === holder) && (node ? holder !== undefined : pods.length > 0);
    const remains = { key: nodeName, nodeName, device: undefined, node, peripherals: [], pods };
    this.#put(nodeName, isLeftBehind ? remains : undefined);
  }

  #put(key: string, entry: FleetEntry | undefined): void {
    const previous = this.#entries.get(key);
    if (!entry && !previous) return;
    this.#entries.set(key, entry);
    for (const handler of this.#listeners) handler(entry, previous);
  }
}
