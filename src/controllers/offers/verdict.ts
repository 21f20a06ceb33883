import type { Cause } from '../../formats/cause.ts';
import type { Advertisement } from '../../resources/advertisement.ts';
import { hasCredentials, type EdgeDevice } from '../../resources/edge-device.ts';
import { problemOf } from '../../resources/offer-check.ts';

export const REVOKED = 'Revoked';

export interface OfferPolicy {
  /** In the whole cluster. */
  maxOffers: number;
  priceCaps: Record<string, number>;
}

export interface Verdict extends Cause {
  phase: 'Accepted' | 'Pending' | 'Refused' | 'Expired' | 'Withdrawn';
}

export interface OfferFacts {
  advertisement: Advertisement;
  peer: EdgeDevice | undefined;
  isExpired: boolean;
}

const refused = (reason: string, message: string): Verdict => ({ phase: 'Refused', reason, message });
const accepted = (reason: string, message: string): Verdict => ({ phase: 'Accepted', reason, message });

function overCap(
  { spec: { offer }, status }: Advertisement,
  { priceCaps }: OfferPolicy,
): Verdict | undefined {
  const isOver = ([name, cap]: [string, number]): boolean =>
    Number(offer.prices[name] ?? 0) > Math.max(cap, Number(status?.acceptedPrices?.[name] ?? 0));
  const [name, cap] = Object.entries(priceCaps).find(isOver) ?? [];
  return name
    ? refused('TooExpensive', `its price for ${name} is ${offer.prices[name]}, and the cap is ${cap}`)
    : undefined;
}

/** Undefined for one that only needs room. */
function onItsMerits(
  { advertisement, peer, isExpired }: OfferFacts,
  policy: OfferPolicy,
): Verdict | undefined {
  const { offer, decision } = advertisement.spec;
  if (offer.withdrawn)
    return { phase: 'Withdrawn', reason: 'Withdrawn', message: 'the lender has withdrawn it' };
  if (!peer?.spec.peer || !hasCredentials(peer)) return refused(REVOKED, 'its peer was revoked or deleted');
  if (isExpired)
    return { phase: 'Expired', reason: 'Expired', message: `no offer has come since ${offer.received}` };
  const problem = problemOf(offer);
  if (problem) return refused('InvalidOffer', problem);
  if (decision === 'Refuse') return refused('ByHand', 'an operator has refused it');
  return decision ? accepted('ByHand', 'an operator has accepted it') : overCap(advertisement, policy);
}

/** One for each case, in their order. The count is derived each time, and nobody is put out for want of room. */
export function verdictsFor(cases: OfferFacts[], policy: OfferPolicy): Verdict[] {
  const automatic = accepted('Automatic', 'it is within the maximum and the price cap');
  const known = cases.map(
    (each) =>
      onItsMerits(each, policy) ?? (each.advertisement.status?.phase === 'Accepted' ? automatic : undefined),
  );
  let room = policy.maxOffers - known.filter((verdict) => verdict?.phase === 'Accepted').length;
  const message = `the borrower accepts up to ${policy.maxOffers} by itself; an operator there can run "motelet offer accept"`;
  return known.map(
    (verdict) => verdict ?? (room-- > 0 ? automatic : { phase: 'Pending', reason: 'NoRoom', message }),
  );
}
