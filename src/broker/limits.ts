export const BROKER_LIMITS = {
  /** Checked on the length header, before the packet is buffered. */
  connectPacketBytes: 16 * 1024,
  packetBytes: 1024 * 1024,
  /** A PUBLISH in a topic space. Zigbee2MQTT lists all its devices in one, at 3.5 KB each. */
  largePacketBytes: 8 * 1024 * 1024,
  /** One message may carry several packets. */
  webSocketMessageBytes: 2 * 1024 * 1024,
  /** From accepting a socket until the device has logged in and subscribed. */
  loginMs: 30_000,
  /** A client that uses no topic for this long after its login is taken for a stock device. */
  silenceMs: 10_000,
  /** Over all listeners. */
  unauthenticatedSockets: 4096,
  /** All that a socket may send before its login has been accepted. */
  unauthenticatedBytes: 64 * 1024,
  /** Those under 4 KiB, from one device. Beyond it we stop reading for a while, which loses nothing. */
  packetRate: { burst: 20_000, perSecond: 5000 },
  /** Bytes from one device that nobody listens to. Beyond it we stop reading for a while. */
  strayRate: { burst: 32 * 1024 * 1024, perSecond: 4 * 1024 * 1024 },
  /** Devices that were not here a moment ago. Beyond it their logins wait, and past `arrivalWaitMs` are told to try again. */
  arrivalRate: { burst: 500, perSecond: 500 },
  arrivalWaitMs: 5000,
  /** Of one device, logged in and not yet subscribed. */
  unsubscribedConnections: 4,
  /** Kept from a device that has logged in and not yet subscribed. */
  earlyMessages: 16,
  /** Published to one device and not yet taken by its socket. */
  unsentBytes: 8 * 1024 * 1024,
  /** In one topic space. The next is refused. */
  clientsPerLogin: 8,
  /** Of one client in a topic space. The next is refused. Each message is tried against each wildcard. */
  subscriptions: { filters: 4096, wildcards: 128, bytes: 512 * 1024 },
  /** Beyond these a message is delivered, and not retained. */
  retainedByLogin: { messages: 20_000, bytes: 32 * 1024 * 1024 },
  retainedByReplica: { messages: 500_000, bytes: 256 * 1024 * 1024 },
  /** Published in a topic space and waiting for one of its clients. Beyond it that client misses messages. */
  queuedBytes: 16 * 1024 * 1024,
  /** After so many clients of a login were lost soon after so many retained bytes, the next gets none for wildcards. */
  lostReplays: { inARow: 2, bytes: 64 * 1024 },
  /** Bytes published in one topic space. Beyond it we stop reading for a while. */
  spaceRate: { burst: 32 * 1024 * 1024, perSecond: 2 * 1024 * 1024 },
  /** Sent through an external broker, unless that announces less. Stock brokers take at least twice this. */
  brokeredPacketBytes: 64 * 1024,
  /** Unacknowledged by an external broker that announces no Receive Maximum. */
  brokeredInFlight: 100,
  /** A device that floods through an external broker is not listened to for this long. */
  muteMs: 10_000,
  /** How long a closing connection may take to send its last packets. */
  lingerMs: 1000,
};
