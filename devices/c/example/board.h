/* A simulated heater: the part of a firmware that does not depend on its MQTT library. */
#ifndef BOARD_H
#define BOARD_H

#include "motelet.h"

typedef struct {
  motelet_client client;
  motelet_config config;
  motelet_command commands[4];
  motelet_peripheral peripherals[2];
  uint32_t setpoint, tenths; /* In degrees, and the temperature in tenths of one. */
} board;

/* Fills in all of the configuration but `publish`, `sleep`, `context` and the wake interval. */
void board_init(board *self);

#endif
