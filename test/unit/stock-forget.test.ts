import * as assert from 'uvu/assert';
import { forgetIfGone } from '../../src/stock/commands.ts';
import { STOCK_DIALECTS } from '../../src/stock/recognised/dialects.ts';
import { Site } from '../support/stock/site.ts';
import { suite } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('a thing whose Peripheral is deleted');

const namesOn = (site: Site) => [...site.host.things.discovered().keys()];

test('one that reports stays, and one that has been quiet for an hour is forgotten for good', async (context) => {
  const time = virtualTime(context);
  const site = new Site([...STOCK_DIALECTS]);
  for (const id of ['ours', 'passing']) {
    site.publish(`homeassistant/sensor/${id}/t/config`, { stat_t: `${id}/t`, dev: { ids: id } });
    site.publish(`${id}/t`, '1');
  }
  await time.pass(3_700_000);
  site.publish('ours/t', '1');
  for (const id of ['ours', 'passing']) forgetIfGone(site.target(id));
  assert.equal(namesOn(site), ['ours']);
  site.newSession();
  assert.equal(namesOn(site), ['ours']);
});

test('a Sparkplug node that was renamed goes with its devices', (context) => {
  virtualTime(context);
  const site = new Site([...STOCK_DIALECTS]);
  const bear = (node: string) => {
    site.publish(`spBv1.0/Plant/NBIRTH/${node}`, '');
    site.publish(`spBv1.0/Plant/DBIRTH/${node}/Oven`, '');
  };
  bear('Old');
  site.newSession();
  bear('New');
  for (const id of ['old', 'new']) forgetIfGone(site.target(id));
  site.newSession();
  assert.equal(namesOn(site), ['new', 'new-oven']);
});

test.run();
