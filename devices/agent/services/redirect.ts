import { runSystemProgram } from '../../system/system-program.ts';

/** Above the ports that Linux hands out by itself. The count is prime, so that a Service's ports seldom meet. */
const SPARE_PORTS = { first: 61_000, count: 4523 };

export interface Redirect {
  /** The port to listen on. */
  port: number;
  remove(): Promise<void>;
}

/**
 * Has the kernel send what is meant for a Service's port to a spare one. Listening on the port itself would keep
 * every server in that network from binding it on all addresses; without iptables it comes to that.
 * `enter` is the prefix that runs a command in the network.
 */
export async function redirect(enter: string[], address: string, port: number): Promise<Redirect> {
  const spare = SPARE_PORTS.first + (port % SPARE_PORTS.count);
  const rule =
    `OUTPUT -d ${address} -p tcp --dport ${port} -j DNAT --to-destination ${address}:${spare}`.split(' ');
  const iptables = (verb: string): Promise<void> =>
    runSystemProgram([...enter, 'iptables', '-w', '5', '-t', 'nat', verb, ...rule]);
  try {
    await iptables('-C').catch(() => iptables('-I'));
    // A pod's rules go with its network, whose process number may be another's by then.
    return { port: spare, remove: async () => (enter.length === 0 ? iptables('-D') : undefined) };
  } catch {
    return { port, remove: async () => {} };
  }
}
