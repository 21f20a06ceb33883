import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { addSite, simulate } from '../support/fleet-jobs.ts';
import { startFleet } from '../support/fleet.ts';
import { hostContainer } from '../support/objects.ts';
import { suite } from '../support/suite.ts';

const test = suite('DaemonSets that name the RuntimeClass');

test('an Event says what the template lacks, and with that it runs on devices only', async (context) => {
  const fleet = await startFleet(context);
  await simulate(context, fleet, await addSite(fleet, 'shop', 1));
  await fleet.nodeReady('shop-1');
  await fleet.create('nodes', 'server', {});
  const add = (app: string, more: object) => {
    const spec = { runtimeClassName: 'motelet-default', containers: [hostContainer('sleep 600')], ...more };
    const template = { metadata: { labels: { app } }, spec };
    return fleet.create('daemonsets', app, { spec: { selector: { matchLabels: { app } }, template } });
  };
  await add('bare', {});
  const { message } = await fleet.event('bare', 'MissingToleration');
  const fix = parse(message.split('template: ')[1].replace(' and ', '\n'));
  await add('whole', fix);
  await add('half', { tolerations: fix.tolerations });
  assert.match(
    (await fleet.event('half', 'MissingNodeSelector')).message,
    'motelet.dev/namespace: "default"',
  );

  const { status } = await fleet.when('daemonsets', 'whole', (each) => each.status.numberReady === 1);
  assert.is(status.desiredNumberScheduled, 1);
  const { items } = await fleet.admin.get<any>(
    '/api/v1/namespaces/default/events?fieldSelector=involvedObject.name=whole,type=Warning',
  );
  assert.equal(items, []);
});

test.run();
