/* The example's board with a scripted link and clock. Each line of input is a call; its output ends with ".". */
#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "board.h"

static board self;
static size_t publishes_left = SIZE_MAX, most_published = MOTELET_MESSAGE_BYTES;
static uint32_t clock_ms;
static uint8_t *received;

/* Some MQTT libraries publish from the buffer that they receive in. Freeing it shows any later read. */
static void reuse_buffer(void) {
  free(received);
  received = NULL;
}

static uint32_t read_clock(void *context) {
  (void)context;
  return clock_ms;
}

static bool publish(void *context, const uint8_t *payload, size_t size) {
  (void)context;
  reuse_buffer();
  if (size > MOTELET_MESSAGE_BYTES) abort();
  if (publishes_left == 0 || size > most_published) return false;
  publishes_left--;
  for (size_t i = 0; i < size; i++) printf("%02x", payload[i]);
  putchar('\n');
  return true;
}

static void on_sleep(void *context) {
  (void)context;
  puts("!sleep");
}

static int nibble(char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; }

/* A block of the exact size shows any read past its end. */
static void receive(const char *hex) {
  size_t size = strlen(hex) / 2;
  uint8_t *payload = size ? malloc(size) : NULL;
  for (size_t i = 0; i < size; i++) payload[i] = (uint8_t)(nibble(hex[2 * i]) << 4 | nibble(hex[2 * i + 1]));
  received = payload;
  if (!motelet_receive(&self.client, payload, size)) puts("!lost");
  reuse_buffer();
}

/* Writes more than one message holds, and ignores signals. */
static int stubborn(motelet_job *job) {
  static const char block[1200] = {0};
  job->state[0] += motelet_write(job, MOTELET_STDOUT, block, sizeof block - job->state[0]);
  return MOTELET_RUNNING;
}

/* Gives as many letters as its data has bytes, and fails without data. It also publishes something of its own. */
static const char *shout(void *context, const uint8_t *data, size_t data_size, char *result, size_t size) {
  (void)context, (void)data;
  reuse_buffer();
  snprintf(result, size, "%.*s", (int)data_size, "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa");
  return data_size ? NULL : "it is hoarse";
}

static const motelet_operation HORN_OPERATIONS[] = {{.name = "shout", .run = shout}, {0}};

int main(void) {
  motelet_peripheral peripherals[3] = {{.target = "horn", .operations = HORN_OPERATIONS}};
  motelet_command commands[5];
  char *line = NULL;
  size_t room = 0;
  board_init(&self);
  memset(commands, 0, sizeof commands);
  memcpy(commands + 1, self.commands, sizeof self.commands);
  commands[0] = (motelet_command){.name = "stubborn", .step = stubborn};
  self.config.commands = commands;
  peripherals[1] = self.peripherals[0];
  self.config.peripherals = peripherals;
  self.config.publish = publish;
  self.config.sleep = on_sleep;
  self.config.wake_interval_seconds = 60;
  motelet_init(&self.client, &self.config);
  while (getline(&line, &room, stdin) > 0) {
    size_t number = strtoull(line + 1, NULL, 10);
    if (line[0] == 'r') receive(line + 1);
    if (line[0] == 'p') motelet_poll(&self.client, (uint32_t)number);
    if (line[0] == 'd') motelet_disconnected(&self.client);
    if (line[0] == 's') motelet_request_sleep(&self.client);
    if (line[0] == 'b') publishes_left = number;
    if (line[0] == 'm') most_published = number;
    if (line[0] == 'a') self.config.max_packet_bytes = (uint32_t)number;
    if (line[0] == 'c') clock_ms = (uint32_t)number, self.config.now_ms = read_clock;
    puts(".");
    fflush(stdout);
  }
  free(line);
  return 0;
}
