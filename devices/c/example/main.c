/* Runs the board over libmosquitto, without TLS. */
#define _POSIX_C_SOURCE 200809L

#include <mosquitto.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "board.h"

#define KEEPALIVE_SECONDS 60
#define POLL_MS 10
#define REDIAL_MS 1000

typedef struct {
  board board;
  struct mosquitto *mqtt;
  char cmd_topic[256], msg_topic[256];
  bool is_open, must_close, may_sleep;
} device;

static volatile sig_atomic_t is_stopping;

static void on_stop(int signal) { is_stopping = signal; }

static uint64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static uint32_t read_clock(void *context) {
  (void)context;
  return (uint32_t)now_ms();
}

static bool publish(void *context, const uint8_t *payload, size_t size) {
  device *self = context;
  /* At QoS 1 libmosquitto would replay old messages on the next connection. */
  return mosquitto_publish(self->mqtt, NULL, self->msg_topic, (int)size, payload, 0, false) == MOSQ_ERR_SUCCESS;
}

static void on_sleep(void *context) {
  device *self = context;
  self->may_sleep = self->must_close = true;
}

static void on_connect(struct mosquitto *mqtt, void *context, int refusal) {
  device *self = context;
  if (refusal) fprintf(stderr, "%s\n", mosquitto_connack_string(refusal));
  else mosquitto_subscribe(mqtt, NULL, self->cmd_topic, 0);
}

static void on_message(struct mosquitto *mqtt, void *context, const struct mosquitto_message *message) {
  device *self = context;
  (void)mqtt;
  if (!motelet_receive(&self->board.client, message->payload, (size_t)message->payloadlen)) self->must_close = true;
}

/* Serves the connection for a moment. Returns false once it has ended. */
static bool serve(device *self) {
  int error = mosquitto_loop(self->mqtt, POLL_MS, 1);
  if (!error && !self->must_close) return true;
  fprintf(stderr, "%s\n", self->may_sleep ? "asleep" : "disconnected");
  mosquitto_disconnect(self->mqtt);
  motelet_disconnected(&self->board.client);
  return false;
}

static void run(device *self, const char *host, int port) {
  const struct timespec pause = {0, POLL_MS * 1000000L};
  uint64_t dial_at = 0;
  while (!is_stopping) {
    if (self->is_open) {
      self->is_open = serve(self);
      /* A real board would power down here. It wakes a little early, to have time to connect. */
      dial_at = now_ms() + (self->may_sleep ? self->board.config.wake_interval_seconds * UINT64_C(900) : REDIAL_MS);
    } else if (now_ms() >= dial_at) {
      int error = mosquitto_connect_async(self->mqtt, host, port, KEEPALIVE_SECONDS);
      if (error) fprintf(stderr, "cannot connect: %s\n", mosquitto_strerror(error));
      self->is_open = !error;
      self->may_sleep = self->must_close = false;
      dial_at = now_ms() + REDIAL_MS;
      motelet_request_sleep(&self->board.client);
    } else {
      nanosleep(&pause, NULL);
    }
    motelet_poll(&self->board.client, (uint32_t)now_ms());
  }
}

int main(int argc, char **argv) {
  static device self;
  const char *password = getenv("MOTELET_PASSWORD");
  if (argc < 4 || argc > 5 || !password) {
    fprintf(stderr, "usage: MOTELET_PASSWORD=... %s HOST PORT NAMESPACE/NAME [WAKE_SECONDS]\n", argv[0]);
    return 2;
  }
  snprintf(self.cmd_topic, sizeof self.cmd_topic, "motelet/%s/cmd", argv[3]);
  snprintf(self.msg_topic, sizeof self.msg_topic, "motelet/%s/msg", argv[3]);
  board_init(&self.board);
  self.board.config.publish = publish;
  self.board.config.sleep = on_sleep;
  self.board.config.now_ms = read_clock;
  self.board.config.context = &self;
  self.board.config.wake_interval_seconds = argc == 5 ? (uint32_t)atoi(argv[4]) : 0;
  motelet_init(&self.board.client, &self.board.config);

  mosquitto_lib_init();
  self.mqtt = mosquitto_new(NULL, true, &self);
  if (!self.mqtt) return 1;
  mosquitto_username_pw_set(self.mqtt, argv[3], password);
  mosquitto_connect_callback_set(self.mqtt, on_connect);
  mosquitto_message_callback_set(self.mqtt, on_message);
  signal(SIGINT, on_stop);
  signal(SIGTERM, on_stop);
  signal(SIGPIPE, SIG_IGN);
  run(&self, argv[1], atoi(argv[2]));
  mosquitto_disconnect(self.mqtt);
  mosquitto_destroy(self.mqtt);
  mosquitto_lib_cleanup();
  return 0;
}
