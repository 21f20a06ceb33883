import type { Fleet } from './fleet.ts';

export function reported({ status }: any, property: string) {
  return status?.properties?.find(({ name }: any) => name === property)?.reported;
}

export function peripheralsOf(fleet: Pick<Fleet, 'create' | 'when'>) {
  return {
    add: (name: string, deviceName: string, spec: object) =>
      fleet.create('peripherals', name, {
        apiVersion: 'motelet.dev/v1alpha1',
        kind: 'Peripheral',
        spec: { deviceName, ...spec },
      }),
    inState: (name: string, state: string) =>
      fleet.when('peripherals', name, ({ status }) => status?.state === state),
    reports: (name: string, property: string, value: string) =>
      fleet.when('peripherals', name, (each) => reported(each, property) === value),
  };
}
