/* The example's board with a stub for MQTT, linked only to be measured. */
#include "board.h"

/* Volatile, so that the compiler can assume nothing about what comes in, and drops no feature. */
static volatile struct {
  const uint8_t *payload;
  size_t size;
  uint32_t now_ms;
  bool is_up;
} radio;
static board self;

static bool publish(void *context, const uint8_t *payload, size_t size) {
  (void)context;
  radio.payload = payload;
  radio.size = size;
  return radio.is_up;
}

static void power_down(void *context) {
  (void)context;
  radio.is_up = false;
}

int main(void) {
  board_init(&self);
  self.config.publish = publish;
  self.config.sleep = power_down;
  self.config.wake_interval_seconds = 3600;
  motelet_init(&self.client, &self.config);
  for (;;) {
    if (!motelet_receive(&self.client, radio.payload, radio.size)) motelet_disconnected(&self.client);
    motelet_request_sleep(&self.client);
    motelet_poll(&self.client, radio.now_ms);
  }
}
