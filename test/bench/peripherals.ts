import { startFleet } from '../support/fleet.ts';
import { startModbusServer } from '../support/modbus.ts';
import { observe } from '../support/observer.ts';
import { peripheralsOf, reported } from '../support/peripherals.ts';
import type { Context } from '../support/suite.ts';
import { median, report, timed } from './report.ts';

const SAMPLES = 50;

const setpoint = (value: number) => ({
  properties: [{ name: 'setpoint', params: { address: '7' }, desired: String(value) }],
});

export async function peripherals(context: Context) {
  const fleet = await startFleet(context);
  const server = await startModbusServer(context);
  const untilPeripherals = await observe(context, fleet, 'peripherals');
  const shows = (value: number) =>
    untilPeripherals((all) => [...all.values()].some((each) => reported(each, 'setpoint') === String(value)));
  fleet.startAgent(context, await fleet.addDevice('plc'), [
    '--allow=peripherals',
    '--peripheral-host=127.0.0.1',
  ]);
  const connector = { method: 'modbus', target: `tcp://127.0.0.1:${server.port}` };
  await peripheralsOf(fleet).add('boiler', 'plc', { connector, ...setpoint(0) });
  await shows(0);
  const written: number[] = [];
  const shown: number[] = [];
  for (let value = 1; value <= SAMPLES; value++) {
    const write = async () => {
      await fleet.patch('peripherals', 'boiler', { spec: setpoint(value) });
      while ((await server.holding(7)) !== value);
    };
    const [toRegister, toStatus] = await Promise.all([timed(write), timed(() => shows(value))]);
    written.push(toRegister);
    shown.push(toStatus);
  }
  report('a change of desired to the Modbus register, median', median(written), 'ms', { under: 1000 });
  report('the slowest of them', Math.max(...written), 'ms', { under: 1000 });
  report('to the reported value, median', median(shown), 'ms');
}
