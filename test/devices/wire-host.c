/* The example's board with a scripted link and clock. Each line of input is a call; its output ends with ".". */
#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "board.h"

static board self;
static bool is_refusing;

static bool publish(void *context, const uint8_t *payload, size_t size) {
  (void)context;
  if (is_refusing) return false;
  for (size_t i = 0; i < size; i++) printf("%02x", payload[i]);
  putchar('\n');
  return true;
}

static void on_sleep(void *context) {
  (void)context;
  puts("!sleep");
}

static int nibble(char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; }

/* A block of the exact size, freed at once, shows any read past its end or after the call. */
static void receive(const char *hex) {
  size_t size = strlen(hex) / 2;
  uint8_t *payload = size ? malloc(size) : NULL;
  for (size_t i = 0; i < size; i++) payload[i] = (uint8_t)(nibble(hex[2 * i]) << 4 | nibble(hex[2 * i + 1]));
  if (!motelet_receive(&self.client, payload, size)) puts("!lost");
  free(payload);
}

/* Writes more than one message holds, and ignores signals. */
static int stubborn(motelet_job *job) {
  static const char block[1200] = {0};
  job->state[0] += motelet_write(job, MOTELET_STDOUT, block, sizeof block - job->state[0]);
  return MOTELET_RUNNING;
}

int main(void) {
  motelet_command commands[5];
  char *line = NULL;
  size_t room = 0;
  board_init(&self);
  memset(commands, 0, sizeof commands);
  memcpy(commands + 1, self.commands, sizeof self.commands);
  commands[0] = (motelet_command){.name = "stubborn", .step = stubborn};
  self.config.commands = commands;
  self.config.publish = publish;
  self.config.sleep = on_sleep;
  self.config.wake_interval_seconds = 60;
  motelet_init(&self.client, &self.config);
  while (getline(&line, &room, stdin) > 0) {
    if (line[0] == 'r') receive(line + 1);
    if (line[0] == 'p') motelet_poll(&self.client, (uint32_t)strtoull(line + 1, NULL, 10));
    if (line[0] == 'd') motelet_disconnected(&self.client);
    if (line[0] == 's') motelet_request_sleep(&self.client);
    if (line[0] == 'b') is_refusing = line[1] == '1';
    puts(".");
    fflush(stdout);
  }
  free(line);
  return 0;
}
