import * as z from 'zod';
import { isObject } from '../json-object.ts';
import { objectOf, textOf, type Json } from './json.ts';
import { shownVersion } from './versions.ts';

/** What a device has said of itself. It is a stored format. */
export const FACTS = z
  .object({
    /** Twelve hex digits. */
    mac: z.string(),
    name: z.string(),
    model: z.string(),
    version: z.string(),
    offText: z.string(),
    onText: z.string(),
    /** 0 if it does not sleep. */
    sleepSeconds: z.number(),
    /** Another device has connected with its login, and it has not. */
    isAbsent: z.boolean(),
  })
  .partial();

export type Facts = z.infer<typeof FACTS>;

const MAX_SLEEP_SECONDS = 10 * 366 * 86_400;

export function sleepSecondsOf(value: unknown): number | undefined {
  const seconds = typeof value === 'number' ? Math.round(value) : parseInt(textOf(value) ?? '');
  return seconds >= 0 && seconds <= MAX_SLEEP_SECONDS ? seconds : undefined;
}

function macOf(value: unknown): string | undefined {
  const mac = textOf(value)?.replaceAll(':', '').toUpperCase();
  return mac && /^(?!0+$)[0-9A-F]{12}$/.test(mac) ? mac : undefined;
}

/** `{"8":"Sonoff S2X"}`, or in older releases `"8 (Sonoff S2X)"`. */
function modelOf(module: unknown): string | undefined {
  return isObject(module)
    ? textOf(Object.values(module)[0])
    : textOf(module)?.replace(/^\d+ \((.*)\)$/, '$1');
}

function nameOf({ DeviceName, FriendlyName }: Json): string {
  return textOf(DeviceName) ?? textOf(Array.isArray(FriendlyName) ? FriendlyName[0] : FriendlyName) ?? '';
}

function versionOf(value: unknown): string | undefined {
  const version = textOf(value);
  return version && shownVersion(version);
}

/** In INFO1, which has a key of its own in newer releases. */
export function factsInInfo(json: Json): Facts {
  const { Module, Version } = objectOf(json.Info1 ?? json);
  return { model: textOf(Module), version: versionOf(Version) };
}

/** In the reply to a command, whoever has sent that. */
export function factsInReply(json: Json): Facts {
  return {
    mac: macOf(objectOf(json.StatusNET).Mac),
    name: isObject(json.Status) ? nameOf(json.Status) : textOf(json.DeviceName),
    model: modelOf(json.Module),
    version: versionOf(objectOf(json.StatusFWR).Version),
    offText: textOf(json.StateText1),
    onText: textOf(json.StateText2),
    sleepSeconds: sleepSecondsOf(json.DeepSleepTime),
  };
}
