export interface OfferVerdict {
  /** That of the Advertisement. */
  phase?: string;
  reason?: string;
  message?: string;
  /** The devices as which the lender is to connect. */
  nodes?: { architecture: string; device: string; topicNamespace: string }[];
}

/** For another cluster that lends capacity. Its offers come through `nodeInfo$`. */
export interface OffersFacet {
  /** Awaits no reply: if it is lost, the lender offers again. May be repeated. */
  answer(verdict: OfferVerdict): void;
}
