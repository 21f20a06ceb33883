import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { readConfigFile } from '../../devices/agent/cli/config-file.ts';
import { roleSpecFrom } from '../../src/admin/role-spec.ts';
import { inBatches } from '../../src/importer/batches.ts';
import { changedFields, merged } from '../../src/importer/merge.ts';
import { readEntries } from '../../src/importer/read-entries.ts';
import { textReport } from '../../src/importer/report.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';

const test = suite('reading files to import');
const directory = scratchDirectory();

/** It has no extension, so its content decides the format, as on standard input. */
function fileOf(content: string | Buffer) {
  writeFileSync(join(directory, 'file'), content);
  return join(directory, 'file');
}

const read = (content: string | Buffer) => readEntries(fileOf(content), 'edge');
const objectsOf = (content: string | Buffer): any[] =>
  JSON.parse(JSON.stringify(read(content).entries.map(({ metadata, spec }) => ({ metadata, spec }))));
const leftOutOf = (content: string) =>
  read(content)
    .findings.leftOut.toSorted((a, b) => a.line - b.line)
    .map(({ line, field }) => `${line} ${field}`);

function refuses(cases: Record<string, RegExp>, reader: (content: string) => unknown = read) {
  for (const [content, problem] of Object.entries(cases)) {
    let message = 'it was accepted';
    try {
      reader(content);
    } catch (error) {
      message = (error as Error).message;
    }
    assert.match(message, problem, `${JSON.stringify(content)}: ${message}`);
  }
}

const CSV =
  'name,roles,label:firmware,annotation:place\npi-1,"camera, gate",1.10,"Café, 5"" up"\npi-2,,007,\n';
const DEVICES = [
  {
    metadata: { name: 'pi-1', namespace: 'edge' },
    spec: {
      roles: ['camera', 'gate'],
      node: { labels: { firmware: '1.10' }, annotations: { place: 'Café, 5" up' } },
    },
  },
  { metadata: { name: 'pi-2', namespace: 'edge' }, spec: { node: { labels: { firmware: '007' } } } },
];

test('an inventory reads the same however a spreadsheet saved it', () => {
  const using = (delimiter: string) => CSV.replace(/,(?! )/g, delimiter);
  const saved = {
    clean: CSV,
    windows: `\uFEFF${CSV.replaceAll('\n', '\r\n')}`,
    oldMac: CSV.replaceAll('\n', '\r').normalize('NFD'),
    unicodeText: Buffer.from(`\uFEFF${using('\t')}`, 'utf16le'),
    semicolons: `sep=;\n${using(';')}`,
    padded: using(' , '),
    titled: `Our "new" devices,,,\nName:,Ada,,\n,,,\n${CSV}`,
    emptyRows: `${CSV.replace('pi-2', ',,,\n\n  \npi-2')},,,\n`,
    emptyColumns: CSV.replace(/^(.+)$/gm, ',$1,,'),
    headings: CSV.replace('name,roles,label:', ' Device_Name ,ROLE,Label: '),
    wrappedHeading: CSV.replace('name', '"Device\nname"'),
    twoSheets: CSV.replace('pi-2', `${CSV.split('\n')[0]}\npi-2`),
  };
  for (const [way, content] of Object.entries(saved)) assert.equal(objectsOf(content), DEVICES, way);
});

test('a file in another encoding is refused at its first damaged line, and one that spells out U+FFFD is read', () => {
  const sheet = 'name,annotation:site\npi,a\npi-2,Zürich\n';
  assert.throws(() => read(Buffer.from(sheet, 'latin1')), /not UTF-8 text at line 3/);
  assert.throws(() => read(Buffer.from(sheet, 'utf16le')), /not UTF-8 text at line 1/);
  const cutShort = Buffer.from(`\uFEFF${sheet}`, 'utf16le').subarray(0, -3);
  assert.throws(() => read(cutShort), /not UTF-8 text at line 3/);
  assert.is(read(sheet.replace('ü', '\uFFFD')).entries.length, 2);
});

test('every column reaches its field', () => {
  const content = `name;namespace;node name;labels;taints;topic namespace;allowed namespaces;max pods;disabled;password
pi;farm;farm-pi;a=1 b= c = 3;wet=yes:NoSchedule, old:NoExecute;farm/pi;x y;4,0;Yes;s3cret`;
  const taints = [
    { key: 'wet', value: 'yes', effect: 'NoSchedule' },
    { key: 'old', effect: 'NoExecute' },
  ];
  assert.equal(objectsOf(content), [
    {
      metadata: { name: 'pi', namespace: 'farm' },
      spec: {
        nodeName: 'farm-pi',
        node: { labels: { a: '1', b: '', c: '3' }, taints },
        connectivity: { mqtt: { topicNamespace: 'farm/pi' } },
        pod: { allowedNamespaces: ['x', 'y'], allocatable: 4 },
        disabled: true,
      },
    },
  ]);
  assert.is((read(content).entries[0] as any).password, 's3cret');
});

test('columns and rows that are not imported are listed', () => {
  assert.equal(leftOutOf('Stock\nname,Notes,,Unused\npi,dusty,x,\n# spares'), [
    '1 row',
    '2 column "Notes"',
    '2 column 3',
    '4 row',
  ]);
});

test('a mistake in an inventory is told with its line and its cause', () => {
  refuses({
    '': /is empty/,
    'name,roles\n': /has no devices/,
    'host,roles\npi,a': /:1: .*column "name"/,
    'name,notes\npi,"two\nlines"\n\nPi 2,': /:5: name cannot be "Pi 2"/,
    'name,notes\npi,a\n,b': /:3: this row has no name/,
    'name,notes\npi,"open\npi-2,"b"\n': /:2: a quote is stray or left open/,
    'name,roles\npi,a,b': /:2: the header has 2 cells, and this row 3/,
    'name,namespace,roles\npi,camera': /:2: the header has 3 cells, and this row 2/,
    'name\npi\n\npi': /:4: the EdgeDevice edge\/pi is on line 2 too/,
    'name,namespace\npi,a\npi,b': /:3: the Node name "pi" is on line 2/,
    'name,topic namespace\na,t\nb,t': /:3: the topic namespace "t"/,
    'name,topic namespace\na,motelet/edge/b': /:2: topics under motelet\/ are reserved/,
    'name,Namspace\npi,a': /:1: .*is it "namespace"/,
    'name,device\na,b': /:1: two columns mean "name"/,
    'gate,a\nname,roles\npi,b': /:1: this looks like a device/,
    'name,annotation:serial\npi,1.23457E+11': /:2: .*spreadsheet has lost the value/,
    'name,label:site\npi,North gate': /:2: label:site cannot be "North gate"/,
    'name,label:kubernetes.io/hostname\npi,a': /:1: .*reserved/,
    'NAME,LABEL:SITE\npi,a': /:1: case matters.*"label:site", or "label:SITE"/,
    '```csv\nname,roles\npi,a\n```': /:4: the header has 2 cells, and this row 1/,
    'name,labels,label:a\npi,a=1,2': /:2: .*Another column gives spec.node.labels.a/,
    'name,labels\npi,a=1 a=2': /:2: .*each key only once/,
    'name,max pods\npi,1.000': /:2: max pods cannot be "1.000"/,
    'name,disabled\npi,maybe': /:2: .*yes or no/,
    'name,taints\npi,wet': /:2: .*taints such as/,
    'name\nA\nB': /:2: .*\n.*:3: .*\nNothing was written/,
    [`name${'\nA'.repeat(25)}`]: /:21: .*\nThere are 5 more/,
  });
  assert.throws(() => read(Buffer.from(CSV, 'latin1')), /at line 2; save it as UTF-8/);
  assert.throws(() => readEntries('stock.xlsx', 'edge'), /save its sheet as CSV/);
  assert.throws(() => readEntries(fileOf('name,namespace\npi,a'), 'b', { only: true }), /:2: .*-n says b/);
});

/** Its spec starts on line 5. */
const manifest = (spec: string, name = 'pi') =>
  `apiVersion: aranya.arhat.dev/v1alpha1\nkind: EdgeDevice\nmetadata: {name: ${name}}\nspec:\n${spec.replace(/^/gm, '  ')}\n`;

test('manifests read the same as YAML, JSON and Lists, without what the old cluster added', () => {
  const texts = ['a', 'b'].map((name) => manifest('pod: {allocatable: 3}', name));
  const items = texts.map((text) => {
    const { metadata, ...object } = parse(text);
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': '{}' };
    object.spec.pod.ipv4CIDR = '';
    return {
      ...object,
      metadata: { ...metadata, uid: 'u', creationTimestamp: null, annotations },
      status: { hostNode: 'n' },
    };
  });
  const list = { apiVersion: 'v1', kind: 'List', items };
  const expected = ['a', 'b'].map((name) => ({
    metadata: { name, namespace: 'edge', annotations: {} },
    spec: { connectivity: {}, pod: { allocatable: 3 } },
  }));
  for (const content of [
    `---\n${texts.join('---\n')}---\n`,
    JSON.stringify(list, undefined, '\t'),
    JSON.stringify(items),
  ]) {
    assert.equal(objectsOf(content), expected, content);
    assert.equal(leftOutOf(content), []);
  }
});

test("values keep their spelling, anchors are followed, and aranya's meanings are kept", () => {
  const [{ spec }] = objectsOf(
    manifest(`node:
  labels: &shared {firmware: 1.10, wet: no, bare: }
  annotations: {<<: *shared, wet: yes}
  metrics: {collect: []}
pod: {allocatable: 0}`),
  );
  assert.equal(spec.node, {
    labels: { firmware: '1.10', wet: 'no', bare: '' },
    annotations: { firmware: '1.10', wet: 'yes', bare: '' },
    metrics: { interval: '0s' },
  });
  assert.equal(spec.pod, {});
});

test('what has no counterpart is listed field by field, with its line', () => {
  const content = `${manifest(`connectivity:
  method: amqp
  amqp: {exchange: e, vhost: ""}
node:
  lables: {a: b}
  labels:
    kubernetes.io/role: pump
    kubernetes.io/arch: mips
    topology.kubernetes.io/zone: z
  fieldHooks: [{query: .}]
network: {mesh: {mtu: 1400}}`)}---\napiVersion: v1\nkind: Secret\n`;
  assert.equal(leftOutOf(content), [
    '6 spec.connectivity.method',
    '7 spec.connectivity.amqp.exchange',
    '9 spec.node.lables.a',
    '11 spec.node.labels.kubernetes.io/role',
    '12 spec.node.labels.kubernetes.io/arch',
    '13 spec.node.labels.topology.kubernetes.io/zone',
    '14 spec.node.fieldHooks',
    '15 spec.network.mesh.mtu',
    '17 Secret',
  ]);
  const [{ spec }] = objectsOf(content);
  assert.equal([spec.roles, spec.node.labels], [['pump'], {}]);
});

test('peripherals and reporters become Peripherals named after their device, and TLS stays TLS', () => {
  const [, reporter, meter] = objectsOf(
    manifest(`peripherals:
  - name: meter
    connector: {method: serial, target: /dev/ttyS0, params: {baud_rate: 9600, parity: even}}
    metrics: [{name: kwh, reportMethod: WithReporter, reporterName: out, reporterParams: {pub_topic: t}}]
metricsReporters:
  - {name: out, connector: {method: mqtt, target: "hub:8883", tls: {serverName: hub}}}`),
  );
  assert.equal(
    [reporter.metadata.name, reporter.spec.type, reporter.spec.connector.target],
    ['pi.out', 'MetricsReporter', 'mqtts://hub:8883'],
  );
  assert.equal(meter.spec, {
    deviceName: 'pi',
    type: 'Normal',
    connector: { method: 'serial', target: '/dev/ttyS0', params: { baudRate: '9600', parity: 'even' } },
    metrics: [{ name: 'kwh', type: 'untyped', reporter: { name: 'pi.out', params: { topic: 't' } } }],
  });
});

test('a mistake in a manifest is told with its line and its cause', () => {
  const sound = manifest('pod: {}');
  const peripheral = '\n- {name: a, connector: {method: m}}';
  refuses({
    [manifest('pod:\n  allocatable: many')]:
      /:6: spec.pod.allocatable cannot be "many": it must be a whole number/,
    [manifest('node:\n  taints:\n  - {key: a}')]: /:7: spec.node.taints\[0\].effect is missing/,
    [manifest('node:\n  labels: [a]')]: /:6: spec.node.labels must be lines of/,
    [manifest('pod: {}\npod: {}')]: /:6: .*unique/,
    [manifest('pod: *gone')]: /:1: .*gone/,
    [manifest('node:\n  labels:\n    a:\u00A0b')]: /:7: a no-break space/,
    [manifest(`peripherals:${peripheral}${peripheral}`)]: /:7: the Peripheral edge\/pi.a is on line 6/,
    [manifest(
      'peripherals:\n- name: a\n  connector: {method: m}\n  metrics: [{name: b, reportMethod: WithReporter}]',
    )]: /:8: .*must name one of spec.metricsReporters/,
    [manifest('pod: {}', 'Pi')]: /:3: metadata.name cannot be "Pi"/,
    [`\`\`\`yaml\n${sound}\`\`\``]: /:1: .*reserved character `/,
    [`// ours\n${sound}`]: /:1: .*comments/,
    [`${sound}---\nspec: {}`]: /:7: expected a manifest/,
    [sound.replace('aranya.arhat.dev', 'motelet.dev')]: /:1: .*kubectl apply/,
    [sound.replace('EdgeDevice', 'Edgedevice')]: /:1: expected an EdgeDevice/,
    'apiVersion: v1\nkind: List\nitems: []': /has no devices/,
  });
});

test('merging adds and changes, keeps the rest, and changes nothing the second time', () => {
  const taint = { key: 'a', effect: 'NoSchedule' };
  const current = {
    roles: ['old'],
    labels: { a: '1', b: '2' },
    taints: [{ ...taint, value: '1' }],
    auth: { keys: ['k'] },
  };
  const wanted = { roles: ['new'], labels: { b: '3' }, taints: [{ ...taint, value: '2' }], auth: undefined };
  const next = merged(current, wanted);
  assert.equal(next, {
    ...current,
    roles: ['old', 'new'],
    labels: { a: '1', b: '3' },
    taints: wanted.taints,
  });
  assert.equal(changedFields(current, next), ['roles', 'labels.b', 'taints']);
  assert.equal(changedFields(next, merged(next, { ...wanted, annotations: {} })), []);
});

test("a file's text cannot drive the terminal", () => {
  assert.match(textReport(read('name,\x1b[2JNotes\npi,a'), true).end([]), 'column " [2JNotes"');
  assert.throws(() => read('name,"label:\x1b[2J\nx"\npi,a'), /file:1: the key of "label: \[2J x"/);
});

test('slow work says how far it is, and quick work says nothing', (context) => {
  const said: string[] = [];
  const { error } = console;
  let now = 0;
  console.error = (line: string) => said.push(line);
  performance.now = () => now;
  context.defer(() => {
    console.error = error;
    Reflect.deleteProperty(performance, 'now');
  });
  for (const batch of inBatches(Array.from({ length: 30 }), 'Checked')) now += batch.length * 150;
  assert.equal(said, ['Checked 16 of 30']);
});

test('--spec takes each value as its field needs it, and names the line of a mistake', () => {
  const specOf = (content: string) => roleSpecFrom({ spec: fileOf(content) });
  assert.equal(
    specOf(
      'install: {command: [sleep, 1.10]}\nhealth:\n  cordonAfter:\n  checks: [{name: a, port: "80", critical: Yes}]',
    ),
    {
      install: { command: ['sleep', '1.10'] },
      health: { checks: [{ name: 'a', port: 80, critical: true }] },
    },
  );
  refuses(
    {
      '# nothing': /is empty/,
      '```yaml\nroles: [a]\n```': /reserved character `.* at line 1/,
      'install:\n  image:\u00A0a': /no-break space.* at line 2/,
      'install:\n  command: [a]\n  dedline: 1m': /unknown field "install.dedline".* at line 3/,
      'install:\n  command: [a]\n  deadline: 10':
        /install.deadline cannot be "10": it must be a duration.* at line 3/,
      'roles: [a]\n---\nroles: [b]': /only one document.* at line 3/,
    },
    specOf,
  );
});

test("the agent's config names what a copy from a web page left in it", () => {
  refuses(
    {
      '```yaml\nurl: a\n```': /:1: .*reserved character `/,
      'allow: a\nurl: \u00A0b': /:2: a no-break space/,
    },
    (content) => readConfigFile(fileOf(content), ['url', 'allow']),
  );
});

test.run();
