import { timestamp } from '../../kube/objects.ts';
import { CmdKind, decodeBody, encodeBody, wire } from '../../protocol/envelope.ts';
import { printable } from '../../protocol/text.ts';
import { OFFER_LIMITS } from '../../protocol/vocabulary.ts';
import type { Offer, Platform } from '../../resources/advertisement.ts';
import type { OffersFacet } from '../../session/offers.ts';
import { messageOf } from '../../telemetry/logger.ts';
import type { Channel } from './channel/channel.ts';

/** With one entry too many, if it has that, for which it is refused. */
function bounded(amounts: Record<string, string> = {}): Record<string, string> {
  const entries = Object.entries(amounts).slice(0, OFFER_LIMITS.resources + 1);
  return Object.fromEntries(entries.map(([name, text]) => [printable(name, 317), printable(text, 40)]));
}

function platformFrom({
  architecture = '',
  resources,
  largestPod,
  images = [],
}: wire.Offer.Platform.$Properties): Platform {
  return {
    architecture: printable(architecture, 63),
    resources: bounded(resources),
    largestPod: bounded(largestPod),
    images: images.slice(0, OFFER_LIMITS.images).map((name) => printable(name, OFFER_LIMITS.imageName)),
  };
}

export function decodeOffer(bytes: Uint8Array): Offer {
  const received = timestamp(Date.now());
  const maxSeconds = OFFER_LIMITS.validSeconds;
  try {
    const { platforms, prices, validSeconds, withdrawn } = decodeBody(wire.Offer, bytes);
    return {
      received,
      validSeconds: Math.min(validSeconds || maxSeconds, maxSeconds),
      withdrawn,
      prices: bounded(prices),
      platforms: platforms.slice(0, OFFER_LIMITS.platforms + 1).map(platformFrom),
    };
  } catch (error) {
    const unreadable = printable(messageOf(error), 200);
    return { received, validSeconds: maxSeconds, withdrawn: false, prices: {}, platforms: [], unreadable };
  }
}

export function offersFacet(channel: Channel): OffersFacet {
  return {
    answer: (verdict) =>
      channel.send(0, { kind: CmdKind.OFFER_VERDICT, payload: encodeBody(wire.OfferVerdictCmd, verdict) }),
  };
}
