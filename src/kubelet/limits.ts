const KIB = 1024;
const SECOND = 1000;
const MINUTE = 60 * SECOND;

/** Every limit and interval of the kubelet server. Tests shorten some. */
export const LIMITS = {
  connections: 8192,
  /** For the TLS handshake, and again for the request. */
  requestMs: 30 * SECOND,
  /** Longer than Go's 90 s, so that the caller closes first and no request meets a closing socket. */
  idleConnectionMs: 2 * MINUTE,
  /** How long callers have to read why their streams ended. */
  shutdownMs: 2 * SECOND,

  /** These three are the kubelet's. */
  tokenCacheMs: 2 * MINUTE,
  allowCacheMs: 5 * MINUTE,
  denyCacheMs: 30 * SECOND,
  /** These three hold for token reviews and for access reviews, each. */
  cachedReviews: 4096,
  pendingReviews: 256,
  reviewMs: 10 * SECOND,
  clientCaReloadMs: MINUTE,

  /** Background requests are repeated at intervals that double from the first to the second. */
  firstRetryMs: 100,
  maxRetryMs: 10 * SECOND,
  /** The wait before asking again for a certificate that was denied or could not be signed. */
  refusedCertificateMs: 30 * MINUTE,
  /** The share of a certificate's remaining life after which it is replaced. */
  renewAfter: 0.75,

  /** Per stream and direction. A stream with this much unread input pauses its whole connection. */
  streamBufferBytes: 128 * KIB,
  /** Per connection. With this much unsent, every stream's writer waits. */
  socketBufferBytes: 256 * KIB,
  /** One SPDY frame or WebSocket message. */
  frameBytes: 1024 * KIB,
  /** One SPDY header block, compressed or not. */
  headerBytes: 16 * KIB,
  /** Replies and ping echoes owed to a caller that is not reading. */
  unreadReplies: 4096,
  resizeMessageBytes: KIB,
  /** Open at once in one port-forward. Each takes two SPDY streams. */
  forwardedConnections: 512,
  /** For the caller to open all the streams of a command, or both of a forwarded connection. */
  streamCreationMs: 30 * SECOND,
  /** While input is paused, only a failing write shows that the caller has gone. */
  pausedPingMs: 2 * SECOND,
  /** For work to take in the input that came before an orderly WebSocket close. */
  lastInputMs: 5 * SECOND,
  /** Output is pending and none of it moves: the work is aborted. */
  stallMs: 5 * MINUTE,
  /** For the caller to read how its stream ended. Long, because kubectl exits 0 if it is cut off. */
  lingerMs: 60 * MINUTE,
};

export type Limits = typeof LIMITS;
