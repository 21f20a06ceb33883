import { bytes } from '../../views/usage-table.ts';
import type { DeviceDetail } from '../messages.ts';
import { element, type Content } from './dom.ts';
import { usageMeters } from './overview.ts';
import { badge, facts, section, table, time, withRemark } from './parts.ts';
import { link } from './place.ts';

function linkFacts({ connection = {} }: DeviceDetail): Content {
  const {
    connected,
    since,
    address,
    gateway,
    lastDisconnect: left,
    lastRefusal: refused,
    bytes: moved,
  } = connection;
  return facts([
    [
      'State',
      since ? `${connected ? 'connected' : 'not connected'} since ${time(since)}` : 'never connected',
    ],
    ['Address', address],
    ['Gateway', gateway],
    ['Last left', left && withRemark(left.message, time(left.time))],
    ['Last refusal', refused && withRemark(refused.message, time(refused.time))],
    [
      'Traffic',
      moved &&
        withRemark(
          `${bytes(moved.received)} from it, ${bytes(moved.sent)} to it`,
          `as of ${time(moved.time)}`,
        ),
    ],
  ]);
}

function ownFacts({ nodeName, cordoned, roles, pool, power, agent, install }: DeviceDetail): Content {
  return facts([
    ['Node', nodeName && nodeName + (cordoned ? ' (cordoned)' : '')],
    ['Roles', roles.join(', ')],
    ['Pool', pool && `${pool.name}: ${pool.state} since ${time(pool.since)}`],
    ['Power', power && withRemark(power.state, power.message)],
    ['Agent', agent && [agent.name, agent.version].join(' ').trim()],
    ['Allows', agent?.allow?.join(', ')],
    ['Install', install && withRemark(`attempt ${install.attempt}: ${install.state}`, install.message)],
  ]);
}

function labelLinks({ labels }: DeviceDetail): Content {
  const selectors = Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  return (
    selectors.length > 0 &&
    element('div.labels', ...selectors.map((selector) => link({ selector }, selector)))
  );
}

export function deviceDetail(device: DeviceDetail): Content[] {
  const { advice = [], conditions = [] } = device;
  const pods = device.pods.map(({ name, phase, message }) => [withRemark(name, message), badge(phase)]);
  const peripherals = device.peripherals.map(({ name, driver, state, message, readings }) => [
    withRemark(name, driver),
    element('div', withRemark(badge(state), message), readings),
  ]);
  const conditionRows = conditions.map(({ type, status, message, lastTransitionTime }) => [
    type,
    status,
    withRemark(message, `since ${time(lastTransitionTime)}`),
  ]);
  return [
    element('h2', device.device),
    element('p', badge(device.phase), ' · ', element('span.muted', device.why)),
    element(
      'div',
      ...advice.map(({ problem, action }) =>
        element('div.advice', element('strong', problem), element('div', action)),
      ),
    ),
    ownFacts(device),
    section('Link', linkFacts(device)),
    section('Pods', table(['Pod', 'Phase'], pods)),
    section('Peripherals', table(['Peripheral', 'State and readings'], peripherals)),
    section('Conditions', table(['Condition', 'Status', 'Message'], conditionRows)),
    section('Requested', usageMeters(device.resources)[0]),
    section('Labels', labelLinks(device)),
  ];
}
