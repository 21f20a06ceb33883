import type { AranyaMetric, AranyaPeripheral, Manifest } from './aranya-schema.ts';
import type { PeripheralEntry } from './entry.ts';
import type { Fields } from '../input/typed-fields.ts';
import type { Path } from '../input/yaml-documents.ts';

type Params = Record<string, string>;

/** The same settings, as our drivers spell them. */
const SERIAL_PARAMS = new Map([
  ['baud_rate', 'baudRate'],
  ['data_bits', 'dataBits'],
  ['stop_bits', 'stopBits'],
]);
const REPORTER_PARAMS = new Map([['pub_topic', 'topic']]);

const CHECK_DRIVER =
  'our agent refuses a method or a param that its drivers do not have; compare with docs/drivers.md';
const CHECK_ARHAT =
  'an arhat that has extensions on crashes when it is given a Peripheral; use our agent there';

function renamed(params: Params = {}, names: Map<string, string>): Params {
  const nameOf = (key: string): string => {
    const ours = names.get(key);
    return ours && !(ours in params) ? ours : key;
  };
  return Object.fromEntries(Object.entries(params).map(([key, value]) => [nameOf(key), value]));
}

/** aranya's names are unique only within a device, and ours within a namespace. */
function fullName(manifest: Manifest, name: string): string {
  return `${manifest.device.metadata.name}.${name}`;
}

function reporterOf(manifest: Manifest, metric: AranyaMetric, path: Path): Fields | undefined {
  const { reportMethod, reporterName = '', reporterParams } = metric;
  if (reportMethod !== 'WithReporter') {
    for (const field of ['reporterName', 'reporterParams'].filter((each) => each in metric))
      manifest.leaveOut([...path, field], 'it has no effect unless reportMethod is WithReporter');
    return undefined;
  }
  if (!manifest.device.spec.metricsReporters?.some(({ name }) => name === reporterName))
    manifest.refuse([...path, 'reporterName'], 'must name one of spec.metricsReporters');
  return { name: fullName(manifest, reporterName), params: renamed(reporterParams, REPORTER_PARAMS) };
}

function peripheralSpec(
  manifest: Manifest,
  { connector, operations, metrics }: AranyaPeripheral,
  path: Path,
): Fields {
  return {
    type: 'Normal',
    connector:
      connector.method === 'serial'
        ? { ...connector, params: renamed(connector.params, SERIAL_PARAMS) }
        : connector,
    operations,
    metrics: metrics?.map((metric, at) => ({
      name: metric.name,
      params: metric.params,
      type: metric.valueType === 'gauge' || metric.valueType === 'counter' ? metric.valueType : 'untyped',
      reporter: reporterOf(manifest, metric, [...path, 'metrics', at]),
    })),
  };
}

function reporterSpec(manifest: Manifest, { connector }: AranyaPeripheral, path: Path): Fields {
  const { method, target, params } = connector;
  const scheme = manifest.hasLost([...path, 'connector', 'tls']) ? 'mqtts' : 'mqtt';
  const needsScheme = method === 'mqtt' && target && !target.includes('://');
  return {
    type: 'MetricsReporter',
    connector: {
      method,
      target: needsScheme ? `${scheme}://${target}` : target,
      params: renamed(params, REPORTER_PARAMS),
    },
  };
}

/** Reporters come first, since the others' metrics name them. */
export function peripheralsOf(manifest: Manifest): PeripheralEntry[] {
  const { metadata, spec } = manifest.device;
  if (spec.peripherals?.length || spec.metricsReporters?.length)
    manifest.warn(['spec', 'peripherals'], CHECK_ARHAT);
  return (['metricsReporters', 'peripherals'] as const).flatMap((list) =>
    (spec[list] ?? []).map((peripheral, at): PeripheralEntry => {
      const path = ['spec', list, at];
      const specOf = list === 'peripherals' ? peripheralSpec : reporterSpec;
      manifest.warn([...path, 'connector'], CHECK_DRIVER);
      return {
        kind: 'Peripheral',
        line: manifest.lineOf(path),
        metadata: { name: fullName(manifest, peripheral.name), namespace: manifest.namespace },
        spec: { deviceName: metadata.name, ...specOf(manifest, peripheral, path) },
      };
    }),
  );
}
