import * as assert from 'uvu/assert';
import { proxyFromEnvironment } from '../../devices/client/proxy-setting.ts';
import { suite } from '../support/suite.ts';

const test = suite("the agent's choice of a proxy");

const proxyFor = (url: string, no_proxy = '') =>
  proxyFromEnvironment(url, { https_proxy: 'proxy.test:3128', no_proxy })?.href;

test('TLS goes through HTTPS_PROXY, which speaks plain HTTP unless it has a scheme', () => {
  for (const url of ['mqtts://gateway.test', 'wss://gateway.test'])
    assert.is(proxyFor(url), 'http://proxy.test:3128/');
  assert.is(proxyFor('mqtt://gateway.test'), undefined);
});

test('NO_PROXY takes ranges and parent domains, as for curl', () => {
  const exempt = '10.0.0.0/8, fd00::/8,site.test';
  for (const host of ['10.1.1.1', '[fd00::1]', 'gateway.site.test', 'localhost'])
    assert.is(proxyFor(`mqtts://${host}`, exempt), undefined, host);
  for (const host of ['11.1.1.1', '[fe00::1]', 'offsite.test'])
    assert.ok(proxyFor(`mqtts://${host}`, exempt), host);
});

test.run();
