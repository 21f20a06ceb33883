import os from 'node:os';
import { gzipSync } from 'node:zlib';
import { familyText } from '../../../src/formats/prometheus-text.ts';
import { decodeBody, MsgKind, wire } from '../../../src/protocol/envelope.ts';
import { CommandError, type Message } from '../../client/device.ts';
import { diskSpace, readSystemFile } from '../../system/system-info.ts';

const CPU_MODES = { user: 'user', nice: 'nice', sys: 'system', idle: 'idle', irq: 'irq' } as const;

type Samples = [labels: Record<string, string>, value: number][];

function family(name: string, samples: Samples | number): string {
  const all: Samples = typeof samples === 'number' ? [[{}, samples]] : samples;
  return familyText(
    name,
    all.map(([labels, value]) => ({ labels: Object.entries(labels), value })),
  );
}

function networkColumn(column: number): Samples {
  const rows = [...readSystemFile('/proc/net/dev').matchAll(/^\s*(\S+):\s*(.*)$/gm)];
  return rows.map(([, device = '', counts = '']) => [{ device }, Number(counts.split(/\s+/)[column])]);
}

/** The main series of the node_exporter collectors of the same names. */
const COLLECTORS = new Map<string, () => string[]>([
  [
    'cpu',
    () => [
      family(
        'node_cpu_seconds_total',
        os
          .cpus()
          .flatMap(({ times }, cpu) =>
            Object.entries(CPU_MODES).map(([field, mode]): Samples[0] => [
              { cpu: String(cpu), mode },
              times[field as keyof typeof times] / 1000,
            ]),
          ),
      ),
    ],
  ],
  [
    'filesystem',
    () => [
      family('node_filesystem_size_bytes', [[{ mountpoint: '/' }, diskSpace('/').total]]),
      family('node_filesystem_avail_bytes', [[{ mountpoint: '/' }, diskSpace('/').available]]),
    ],
  ],
  ['loadavg', () => os.loadavg().map((load, index) => family(`node_load${[1, 5, 15][index]}`, load))],
  [
    'meminfo',
    () =>
      [
        ...readSystemFile('/proc/meminfo').matchAll(
          /^(Mem\w+|Buffers|Cached|Swap(?:Total|Free)):\s+(\d+) kB/gm,
        ),
      ].map(([, name, kib]) => family(`node_memory_${name}_bytes`, Number(kib) * 1024)),
  ],
  [
    'netdev',
    () => [
      family('node_network_receive_bytes_total', networkColumn(0)),
      family('node_network_transmit_bytes_total', networkColumn(8)),
    ],
  ],
]);

/** The device's own Prometheus metrics, gathered only when they are asked for. */
export class Metrics {
  readonly #readings: () => string;
  #collect = [...COLLECTORS.keys()];

  /** `readings` gives those of its peripherals. */
  constructor(readings: () => string) {
    this.#readings = readings;
  }

  configure(body: Uint8Array): Message {
    const { collect } = decodeBody(wire.MetricsConfigCmd, body);
    const unknown = collect.find((name) => !COLLECTORS.has(name));
    if (unknown !== undefined)
      throw new CommandError(
        `no collector "${unknown}"; this agent has ${[...COLLECTORS.keys()].join(', ')}`,
      );
    this.#collect = [...new Set(collect)];
    return { kind: MsgKind.DONE };
  }

  collect(): Message {
    const families = this.#collect.flatMap((name) => COLLECTORS.get(name)?.() ?? []);
    families.push(family('process_resident_memory_bytes', process.memoryUsage.rss()), this.#readings());
    return { kind: MsgKind.DATA, payload: gzipSync(families.join('')) };
  }
}
