# The agent's configuration: any of its flags, and the labels and annotations that the device sets.
url: mqtts://gateway.example.com
device: edge/pi-1
passwordFile: /etc/motelet/password
allow: [host, exec]
extInfo:
  - { label: example.com/site, value: workshop }
  - { label: example.com/firmware, file: /etc/firmware-version }
  - { annotation: example.com/uptime, command: [uptime, -p] }
  - { annotation: example.com/connects, type: number, operator: add, value: 1 }
