export interface StockMessage {
  readonly topic: string;
  readonly payload: Buffer;
  /** It is a broker's stored copy, of any age. It describes, and proves nothing. */
  readonly isRetained?: boolean;
  /** The broker has sent it for a client that was lost. Only the gateway can tell. */
  readonly isWill?: boolean;
}
