import * as z from 'zod';
import type { Facts } from './facts.ts';
import { textOf, type Json } from './json.ts';
import type { Topics } from './topics.ts';

const text = z.string().max(200);
const CONFIG = z.object({
  mac: z.string().regex(/^[0-9A-F]{12}$/),
  t: text,
  ft: text,
  tp: z.tuple([text, text, text]),
  hn: text.default(''),
});

export interface Discovered {
  topics: Topics;
  facts: Facts;
  sleeps: boolean;
}

/** Reads `tasmota/discovery/<MAC>/config`. */
export function discoveredIn(json: Json): Discovered {
  const { data } = CONFIG.safeParse(json);
  if (!data) throw new Error('the discovery message lacks a valid mac, t, ft or tp');
  const { mac, t, ft, tp, hn } = data;
  const tokens = new Map([
    ['%topic%', t],
    ['%hostname%', hn],
    ['%id%', mac.slice(6)],
  ]);
  const path = (pattern: string, prefix: string): string =>
    `${pattern}/`
      .replace(/%(prefix|topic|hostname|id)%/g, (token) => tokens.get(token) ?? prefix)
      .replace(/\/+/g, '/');
  const words: unknown[] = Array.isArray(json.state) ? json.state : [];
  return {
    topics: {
      cmnd: path(ft.includes('%prefix%') ? ft : `${ft}/%prefix%`, tp[0]),
      stat: path(ft, tp[1]),
      tele: path(ft, tp[2]),
    },
    facts: {
      mac,
      name: textOf(json.dn),
      model: textOf(json.md),
      version: textOf(json.sw),
      offText: textOf(words[0]),
      onText: textOf(words[1]),
      sleepSeconds: json.dslp === 0 ? 0 : undefined,
    },
    sleeps: json.dslp === 1,
  };
}
