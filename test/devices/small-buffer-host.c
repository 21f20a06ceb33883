/* The example's board on an MQTT library that behaves as Arduino's PubSubClient: one buffer of 256 bytes serves both
 * directions, a larger packet that arrives is dropped in silence, and a larger one to publish is refused.
 * Usage: PORT USERNAME PASSWORD [announce] */
#define _POSIX_C_SOURCE 200809L

#include <mosquitto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "board.h"

static board self;
static struct mosquitto *mqtt;
static char cmd_topic[128], msg_topic[128];
static uint8_t buffer[256];

static bool publish(void *context, const uint8_t *payload, size_t size) {
  size_t at = 5 + 2 + strlen(msg_topic);
  (void)context;
  if (at + size > sizeof buffer) return false;
  memset(buffer, 0xff, sizeof buffer);
  memcpy(buffer + at, payload, size);
  return mosquitto_publish(mqtt, NULL, msg_topic, (int)size, buffer + at, 0, false) == MOSQ_ERR_SUCCESS;
}

static void on_message(struct mosquitto *unused, void *context, const struct mosquitto_message *message) {
  size_t at = 3 + 2 + strlen(message->topic), size = (size_t)message->payloadlen;
  (void)unused, (void)context;
  if (at + size > sizeof buffer) return;
  memcpy(buffer + at, message->payload, size);
  if (!motelet_receive(&self.client, buffer + at, size)) exit(3);
}

int main(int argc, char **argv) {
  struct timespec now;
  snprintf(cmd_topic, sizeof cmd_topic, "motelet/%s/cmd", argv[2]);
  snprintf(msg_topic, sizeof msg_topic, "motelet/%s/msg", argv[2]);
  board_init(&self);
  self.config.publish = publish;
  if (argc > 4) self.config.max_packet_bytes = sizeof buffer;
  motelet_init(&self.client, &self.config);

  mosquitto_lib_init();
  mqtt = mosquitto_new(NULL, true, NULL);
  mosquitto_username_pw_set(mqtt, argv[2], argv[3]);
  mosquitto_message_callback_set(mqtt, on_message);
  if (mosquitto_connect(mqtt, "127.0.0.1", atoi(argv[1]), 60) || mosquitto_subscribe(mqtt, NULL, cmd_topic, 0)) return 1;
  while (mosquitto_loop(mqtt, 10, 1) == MOSQ_ERR_SUCCESS) {
    clock_gettime(CLOCK_MONOTONIC, &now);
    motelet_poll(&self.client, (uint32_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000));
  }
  return 2;
}
