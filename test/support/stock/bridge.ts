// Home Assistant configs for a bridge with many devices behind it, in the shape and of the size of Zigbee2MQTT's.
export const BRIDGE_STATE = 'zigbee2mqtt/bridge/state';
const SENSORS =
  'battery current energy humidity illuminance linkquality power pressure temperature tvoc voltage';

const COMMON = {
  availability: [{ topic: BRIDGE_STATE, value_template: '{{ value_json.state }}' }],
  origin: { name: 'A bridge for tests', sw: '2.0.0', url: 'https://example.com/bridge' },
};

function configOf(platform: string, node: string, object: string, config: object) {
  const names = { name: object, object_id: `${node}_${object}`, unique_id: `${node}_${object}_zigbee2mqtt` };
  const payload = JSON.stringify({ ...COMMON, ...names, ...config });
  return { topic: `homeassistant/${platform}/${node}/${object}/config`, payload };
}

function deviceConfigs(number: number) {
  const node = `0x${number.toString(16).padStart(16, '0')}`;
  const device = {
    identifiers: [`plug_${number}`],
    manufacturer: 'Acme',
    model: 'A plug that measures all that there is to measure',
    model_id: 'P-12',
    name: `Plug ${number}`,
    via_device: 'bridge',
  };
  const state = (key: string) => ({
    device,
    state_topic: `zigbee2mqtt/Plug ${number}`,
    value_template: `{{ value_json["${key}"] }}`,
  });
  const measured = { enabled_by_default: true, state_class: 'measurement', unit_of_measurement: '%' };
  return [
    configOf('switch', node, 'switch', {
      ...state('state'),
      command_topic: `zigbee2mqtt/Plug ${number}/set`,
    }),
    ...SENSORS.split(' ').map((key) => configOf('sensor', node, key, { ...state(key), ...measured })),
  ];
}

/** The thing `bridge` has a version and a restart button. Each of `plug-1` and so on has twelve entities. */
export function bridgeConfigs(count: number) {
  const device = { identifiers: ['bridge'], manufacturer: 'Acme', model: 'Bridge', sw_version: '2.0.0' };
  const restart = {
    device_class: 'restart',
    command_topic: 'zigbee2mqtt/bridge/request/restart',
    payload_press: '',
  };
  return [
    configOf('sensor', 'bridge', 'version', { device, state_topic: 'zigbee2mqtt/bridge/version' }),
    configOf('button', 'bridge', 'restart', { device, ...restart }),
    ...Array.from({ length: count }, (_, at) => deviceConfigs(at + 1)).flat(),
  ];
}
