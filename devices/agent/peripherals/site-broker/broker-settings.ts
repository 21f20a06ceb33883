import { STOCK_DIALECT_NAMES } from '../../../../src/resources/stock-dialects.ts';
import type { StockDialect } from '../../../../src/stock/interpreter.ts';
import { STOCK_DIALECTS } from '../../../../src/stock/recognised/dialects.ts';
import { requireDriver } from '../drivers.ts';
import { brokerAddressOf, brokerUrlOf } from '../driver-kit/broker-address.ts';
import { choice, refuseUnknown } from '../driver-kit/params.ts';
import { BROKER_METHOD } from '../site-methods.ts';
import type { BrokerLogin } from './broker-client.ts';
import type { SiteContext, Spec } from './site-worker.ts';

const PARAMS = ['username', 'password', 'dialect'];

/** What a broker's Peripheral asks for, as far as the owner allows it. Rejects in an operator's words. */
export async function brokerSettingsOf(
  { connector, timeoutMs }: Spec,
  { access, drivers }: SiteContext,
): Promise<{ login: BrokerLogin; dialects: StockDialect[] }> {
  const params = connector?.params ?? {};
  const url = brokerUrlOf(connector?.target ?? '');
  requireDriver(BROKER_METHOD, drivers);
  if (!url || url.username || url.password || url.pathname.length > 1)
    throw new Error('a broker has a target such as mqtt://HOST:1883, and its login in params');
  refuseUnknown(params, PARAMS);
  const { username, password } = params;
  if (password !== undefined && username === undefined) throw new Error('param password needs a username');
  const only = params.dialect === undefined ? undefined : choice(params, 'dialect', STOCK_DIALECT_NAMES);
  if (only) requireDriver(only, drivers);
  return {
    login: { ...(await brokerAddressOf(url, access)), username, password, timeoutMs: timeoutMs || 5000 },
    dialects: STOCK_DIALECTS.filter(
      ({ name }) => name === (only ?? name) && (drivers?.includes(name) ?? true),
    ),
  };
}
