import * as assert from 'uvu/assert';
import { hostAddressesToUse } from '../../devices/agent/pods/address-marks.ts';
import { hostAddresses } from '../../devices/system/host-addresses.ts';
import { addressValue } from '../../src/controllers/pods/spec/address-fields.ts';
import { shownAddresses } from '../../src/controllers/pods/spec/pod-addresses.ts';
import { suite } from '../support/suite.ts';

const test = suite('addresses');

const nic = (...addresses: string[]): any[] =>
  addresses.map((address) => ({ address, family: address.includes(':') ? 'IPv6' : 'IPv4' }));
const interfaces = {
  lo: nic('127.0.0.1'),
  docker0: nic('172.17.0.1'),
  eth0: nic('169.254.3.4', '192.168.1.5', 'fe80::1'),
  wwan0: nic('2001:db8::7', '100.64.0.7'),
};
const route = (name: string, metric: number, mask = '00000000') =>
  `${name}\t00000000\t0101A8C0\t0003\t0\t0\t${metric}\t${mask}\t0\t0\t0\n`;
const route6 = (name: string) =>
  `${'0'.repeat(32)} 00 ${'0'.repeat(32)} 00 ${'0'.repeat(32)} 00000400 1 0 3 ${name}\n`;

test("a device's addresses are those of its best default route, or else of its first real interface", () => {
  const found = (ipv4Routes: string, ipv6Routes = '') =>
    hostAddresses({ interfaces, ipv4Routes, ipv6Routes });
  assert.equal(found(route('eth0', 700) + route('wwan0', 90)), ['100.64.0.7', '2001:db8::7']);
  assert.equal(found(route('eth0', 100) + route('wwan0', 0, '00000080')), ['192.168.1.5']);
  assert.equal(found('', route6('lo') + route6('wwan0')), ['100.64.0.7', '2001:db8::7']);
  assert.equal(found(''), ['192.168.1.5']);
  const { lo, docker0 } = interfaces;
  assert.equal(hostAddresses({ interfaces: { lo, docker0 }, ipv4Routes: '', ipv6Routes: '' }), []);
});

test('just after a boot a pod waits for an address, and later it runs with the loopback', () => {
  assert.throws(() => hostAddressesToUse([], 30), /no address yet/);
  assert.equal(hostAddressesToUse([], 600), ['127.0.0.1']);
  assert.equal(hostAddressesToUse(['192.168.1.5'], 30), ['192.168.1.5']);
});

const bridged = (status = {}): any => ({ spec: { containers: [{ image: 'busybox' }] }, status });
const node: any = {
  spec: { podCIDRs: ['10.244.3.0/24'] },
  status: { addresses: [{ address: '10.244.3.9' }] },
};
const device: any = { spec: { pod: {} } };

test('under an older agent, the hostIP of a container on the bridge is its end of that, if the range is known', () => {
  const known = { pod: bridged(), node, device, fillsHostAddresses: false, warn: () => {} };
  assert.is(addressValue('status.hostIP', known), '10.244.3.1');
  assert.is(addressValue('status.hostIP', { ...known, node: undefined }), '');
});

test('an address in the range that devices share is shown only by a pod that had it before', () => {
  const facts = { device, node, sharedRanges: ['10.244.3.0/24'], isTheClusters: () => false };
  const earlier = bridged({ podIPs: [{ ip: '10.244.3.2' }] });
  assert.equal(shownAddresses(bridged(), ['10.244.3.2'], facts), []);
  assert.equal(shownAddresses(earlier, ['10.244.3.2'], facts), ['10.244.3.2']);
  const own = { ...facts, sharedRanges: [] };
  assert.equal(shownAddresses(bridged(), ['10.244.3.2'], own), ['10.244.3.2']);
  assert.equal(shownAddresses(bridged(), ['10.244.3.9'], own), []);
});

test("a gateway that cannot see every real pod shows no new address from the cluster's pod range", () => {
  const facts = { device, node, sharedRanges: [], isTheClusters: () => false, isConfined: true };
  assert.equal(shownAddresses(bridged(), ['10.244.3.2'], facts), []);
  const ranged: any = { spec: { pod: { ipv4CIDR: '10.50.1.0/24' } } };
  assert.equal(shownAddresses(bridged(), ['10.50.1.2'], { ...facts, device: ranged }), ['10.50.1.2']);
});

test('a pod stops showing an address whose range its Node has given back', () => {
  const facts = { device, node, sharedRanges: [], isTheClusters: () => false };
  assert.equal(shownAddresses(bridged({ podIPs: [{ ip: '10.244.8.2' }] }), undefined, facts), []);
});

test.run();
