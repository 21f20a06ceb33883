import { merge } from 'rxjs';
import * as assert from 'uvu/assert';
import type {
  EnvelopeConnection,
  EnvelopeListener,
} from '../../src/dialects/motelet/channel/envelope-connection.ts';
import { PROTOBUF } from '../../src/dialects/motelet/protobuf.ts';
import { MoteletSession } from '../../src/dialects/motelet/session.ts';
import { decodeEnvelope } from '../../src/protocol/envelope.ts';
import { FLOODING } from '../../src/session/flooding.ts';
import { recordingFaults } from './local-broker.ts';

/** A MoteletSession on a connection in memory, which is made anew whenever the rate limit has closed it. */
export function linkedDevice() {
  const { reported, faults } = recordingFaults();
  let listener: EnvelopeListener;
  const device = {
    reported,
    heard: 0,
    lastSid: 0,
    link: undefined as unknown as MoteletSession,
    send,
    connect,
  };
  function connect() {
    let isOpen = true;
    const connection: EnvelopeConnection = {
      identity: { device: 'a/b', topicNamespace: 'a/b' },
      transport: 'direct',
      remoteAddress: '',
      confirmsArrival: true,
      get isOpen() {
        return isOpen;
      },
      encoding: PROTOBUF,
      traffic: { received: 0, sent: 0 },
      listen: (each) => (listener = each),
      publish: (bytes) => (device.lastSid = decodeEnvelope(bytes).sid),
      pause: () => () => {},
      wasted() {},
      close(cause) {
        if (isOpen) listener.closed(cause);
        isOpen = false;
      },
    };
    const link = (device.link = new MoteletSession(connection, faults));
    link.channel.adaptTo(['usage', 'pods'], undefined);
    const streams = [link.nodeInfo$, link.usage!.reports$, link.pods!.reports$, link.pods!.events$];
    merge(...streams, link.services!.dials$).subscribe(() => device.heard++);
  }
  /** Gives the kinds of fault that it caused. */
  function send(bytes: Uint8Array): string[] {
    listener.message(bytes);
    const kinds = reported.splice(0).map(({ kind }) => kind);
    if (device.link.channel.isOpen) return kinds;
    assert.ok(kinds.includes(FLOODING.reason));
    connect();
    return send(bytes);
  }
  connect();
  return device;
}
