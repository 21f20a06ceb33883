// What each of a device's messages means.
import { isObject } from '../json-object.ts';
import type { StockMessage } from '../message.ts';
import { RELAY } from './controls.ts';
import type { Discovered } from './discovery.ts';
import { factsInInfo, factsInReply, sleepSecondsOf, type Facts } from './facts.ts';
import { jsonIn, objectOf, textOf, type Json } from './json.ts';
import type { Plug } from './plug.ts';
import type { Extent } from './properties.ts';

const TELEMETRY = /^(STATE|SENSOR|INFO\d|UPTIME|DEEPSLEEP|MARGINS|HASS_STATE)$/;
/** Of another host's command, enough to tell its reply. */
const MAX_COMMAND_LENGTH = 1000;

function readState(plug: Plug, json: Json, extent: Extent, isRetained?: boolean): void {
  const isWhole = extent === 'whole' && 'Uptime' in json && !isRetained && !plug.isMinimal;
  if (isWhole) plug.inquiry.told('state');
  plug.report(plug.thing.properties.inState(json, isWhole ? 'whole' : 'part'), isRetained);
}

export function readSensors(plug: Plug, json: Json, extent: Extent, isRetained?: boolean): void {
  const isWhole = extent === 'whole' && !isRetained;
  if (isWhole) plug.inquiry.told('sensors');
  plug.report(plug.thing.properties.inSensors(json, isWhole ? 'whole' : 'part'), isRetained);
}

/** The device is about to sleep. It gives the time now and that of its wake, in newer releases. */
function readSleep(plug: Plug, json: Json): void {
  const { DeepSleep: now, Wakeup } = objectOf(json.DeepSleep);
  const seconds =
    typeof now === 'number' && typeof Wakeup === 'number' ? sleepSecondsOf(Wakeup - now) : undefined;
  if (!plug.thing.facts.sleepSeconds && seconds) plug.learn({ sleepSeconds: seconds });
  plug.admit();
  plug.presence.lost();
}

function readBoot(plug: Plug, json: Json): void {
  plug.signs.boots++;
  // A restart is also how it takes a new name, and how another device takes its place.
  plug.inquiry.want('mac', 'name');
  plug.learn(factsInInfo(json));
}

function readReply(plug: Plug, level: string, json: Json): void {
  plug.hasReplied = true;
  plug.hasRelayReplies ||= Object.keys(json).some((key) => RELAY.test(key));
  const upgrade = level === 'UPGRADE' ? textOf(json.Upgrade) : undefined;
  if (upgrade) plug.signs.upgrade = { text: upgrade };
  try {
    plug.learn(factsInReply(json));
    if (isObject(json.StatusSTS)) readState(plug, json.StatusSTS, 'whole');
    if (isObject(json.StatusSNS)) readSensors(plug, json.StatusSNS, 'whole');
    if (!level.startsWith('STATUS')) readState(plug, json, 'part');
  } finally {
    plug.queue.settle({ level, json });
  }
}

function readRelay(plug: Plug, level: string, word: string, isRetained?: boolean): void {
  const json = { [level]: word };
  readState(plug, json, 'part', isRetained);
  if (!isRetained && !plug.hasRelayReplies) plug.queue.settle({ level, json });
}

/** The owner's `SensorRetain` and the like give values of any age, and nothing else. */
function readStored(plug: Plug, level: string, json: Json): void {
  if (level === 'SENSOR') readSensors(plug, json, 'part', true);
  else if (level === 'STATE') readState(plug, json, 'part', true);
}

function readLive(plug: Plug, level: string, json: Json, isReply: boolean): void {
  if (level === 'DEEPSLEEP') readSleep(plug, json);
  else if (isReply) readReply(plug, level, json);
  else if (level === 'STATE') readState(plug, json, 'whole');
  // Only the periodic one, which follows STATE, has every sensor.
  else if (level === 'SENSOR') readSensors(plug, json, plug.previous === 'STATE' ? 'whole' : 'part');
  else if (level === 'INFO1' || (level === 'INFO3' && !plug.previous.startsWith('INFO')))
    readBoot(plug, json);
}

/** A changed topic leaves an empty one behind. */
export function readLwt(plug: Plug, { payload, isRetained, isWill }: StockMessage): void {
  const word = payload.toString('utf8', 0, 32);
  if (isWill || word !== 'Online') plug.presence.lost();
  else if (isRetained) plug.presence.found();
  else plug.presence.connected();
  if (plug.presence.isOnline && plug.hasSubscribed) plug.presence.heard();
  plug.previous = `LWT ${word}`;
}

/** Ours as the broker echoes it, or another host's. */
export function readCommand(plug: Plug, name: string, { payload, isRetained }: StockMessage): void {
  // The device's own empty POWER comes before it has subscribed, and gets no reply.
  if (isRetained || (name === 'POWER' && payload.length === 0 && plug.presence.state !== 'listening')) return;
  plug.queue.outstanding.observe({
    name: name.slice(0, 64),
    payload: payload.toString('utf8', 0, MAX_COMMAND_LENGTH),
  });
}

/** A reply or telemetry. */
export function readMessage(
  plug: Plug,
  path: string,
  level: string,
  { payload, isRetained }: StockMessage,
): void {
  const { stat, tele } = plug.topics;
  if (!isRetained) {
    plug.signs.messages++;
    plug.presence.heard();
  }
  try {
    // A log line is no JSON, though it may be anything.
    const json = level === 'LOGGING' ? undefined : jsonIn(payload);
    if (json && isRetained) readStored(plug, level, json);
    else if (json) readLive(plug, level, json, path === stat && (stat !== tele || !TELEMETRY.test(level)));
    else if (RELAY.test(level) && payload.length > 0)
      readRelay(plug, level, payload.toString('utf8', 0, 150), isRetained);
  } finally {
    plug.previous = level;
    plug.inquiry.proceed();
  }
}

/** A stored one may be years old, so it only fills gaps. */
export function readDiscovery(plug: Plug, { facts, sleeps }: Discovered, isRetained = false): void {
  plug.hasReplied = true;
  plug.availability.isSaidToSleep = sleeps;
  if (isRetained) {
    const gaps = Object.entries(facts).filter(([key]) => plug.thing.facts[key as keyof Facts] === undefined);
    plug.thing.learn(Object.fromEntries(gaps));
  } else {
    plug.presence.heard();
    plug.learn(facts);
    if (sleeps && !plug.thing.facts.sleepSeconds) plug.inquiry.want('sleepSeconds');
    plug.inquiry.proceed();
  }
  plug.admit();
  plug.showAvailability();
}
