#include "board.h"

#include <string.h>

#define MAX_SETPOINT 90
#define BROKEN_PROBE UINT32_MAX

/* These two stand in for strtoul and snprintf, which would take more flash than the client. */
static bool parse(const char *text, size_t size, uint32_t *number) {
  uint32_t sum = 0;
  if (size == 0 || size > 9) return false;
  for (size_t i = 0; i < size; i++) {
    if (text[i] < '0' || text[i] > '9') return false;
    sum = sum * 10 + (uint32_t)(text[i] - '0');
  }
  *number = sum;
  return true;
}

/* Writes up to 10 digits and no NUL, and returns their end. */
static char *format(char *text, uint32_t number) {
  char *end = text + 1;
  for (uint32_t rest = number / 10; rest > 0; rest /= 10) end++;
  for (char *digit = end; digit > text; number /= 10) *--digit = (char)('0' + number % 10);
  return end;
}

static bool print(motelet_job *job, motelet_stream stream, const char *text) {
  return motelet_write(job, stream, text, strlen(text)) == strlen(text);
}

static bool argument(const motelet_job *job, int index, uint32_t *number) {
  return index < job->argc && parse(job->argv[index], strlen(job->argv[index]), number);
}

/* greet NAME: `state[0]` is the next piece, so that it goes on where the connection stopped it. */
static int greet(motelet_job *job) {
  const char *greeting = motelet_getenv(job, "GREETING");
  const char *pieces[] = {greeting ? greeting : "Hello", ", ", job->argv[1], "\n"};
  if (job->argc != 2) return print(job, MOTELET_STDERR, "usage: greet NAME\n") ? 2 : MOTELET_RUNNING;
  while (job->state[0] < 4 && print(job, MOTELET_STDOUT, pieces[job->state[0]])) job->state[0]++;
  return job->state[0] == 4 ? 0 : MOTELET_RUNNING;
}

/* count N MILLISECONDS [CODE]: prints 1 to N with pauses, then exits with the code. */
static int count(motelet_job *job) {
  uintptr_t *printed = &job->state[0], *printed_at = &job->state[1];
  uint32_t limit, pause_ms, code = 0;
  char line[12] = {0};
  if (!argument(job, 1, &limit) || !argument(job, 2, &pause_ms) || (job->argc > 3 && !argument(job, 3, &code)))
    return print(job, MOTELET_STDERR, "usage: count N MILLISECONDS [CODE]\n") ? 2 : MOTELET_RUNNING;
  if (job->signal) {
    print(job, MOTELET_STDERR, "stopped\n");
    return 128 + (int)job->signal;
  }
  if (*printed > 0 && job->now_ms - (uint32_t)*printed_at < pause_ms) return MOTELET_RUNNING;
  if (*printed == limit) return (int)code;
  *format(line, (uint32_t)*printed + 1) = '\n';
  if (print(job, MOTELET_STDOUT, line)) {
    ++*printed;
    *printed_at = job->now_ms;
  }
  return MOTELET_RUNNING;
}

/* problems MASK: sets the Node's conditions. */
static int problems(motelet_job *job) {
  board *self = job->context;
  uint32_t mask;
  if (!argument(job, 1, &mask)) return 2;
  motelet_update(&self->client, mask);
  return 0;
}

static const char *read_temperature(void *context, char *value, size_t size) {
  const board *self = context;
  if (size < 13) return "no room for the value";
  if (self->tenths == BROKEN_PROBE) return "the probe does not answer";
  value = format(value, self->tenths / 10);
  *value++ = '.';
  *format(value, self->tenths % 10) = '\0';
  return NULL;
}

static const char *read_setpoint(void *context, char *value, size_t size) {
  if (size < 11) return "no room for the value";
  *format(value, ((const board *)context)->setpoint) = '\0';
  return NULL;
}

static const char *write_setpoint(void *context, const char *value) {
  uint32_t degrees;
  if (!parse(value, strlen(value), &degrees) || degrees > MAX_SETPOINT) return "it must be from 0 to 90";
  ((board *)context)->setpoint = degrees;
  return NULL;
}

/* Sets the temperature, in tenths of a degree. Anything but a number breaks the probe. */
static const char *simulate(void *context, const uint8_t *data, size_t data_size, char *result, size_t size) {
  board *self = context;
  if (!parse((const char *)data, data_size, &self->tenths)) self->tenths = BROKEN_PROBE;
  return read_temperature(self, result, size);
}

/* Brings the temperature to the setpoint. */
static const char *heat(void *context, const uint8_t *data, size_t data_size, char *result, size_t size) {
  board *self = context;
  (void)data, (void)data_size;
  self->tenths = self->setpoint * 10;
  return read_temperature(self, result, size);
}

static const char *const GREET_VARIABLES[] = {"GREETING", NULL};
static const motelet_property PROPERTIES[] = {
    {.name = "temperature", .read = read_temperature},
    {.name = "setpoint", .read = read_setpoint, .write = write_setpoint},
    {0},
};
static const motelet_operation OPERATIONS[] = {
    {.name = "heat", .run = heat},
    {.name = "simulate", .run = simulate},
    {0},
};
static const motelet_ext_info EXT_INFO[] = {
    {.key = "example.com/board", .value = "heater", .is_label = true},
    {.key = "example.com/note", .value = "Its readings are simulated"},
    {0},
};

void board_init(board *self) {
  motelet_config *config = &self->config;
  memset(self, 0, sizeof *self);
  self->setpoint = 20;
  self->tenths = 185;
  self->commands[0] = (motelet_command){.name = "greet", .step = greet, .variables = GREET_VARIABLES};
  self->commands[1] = (motelet_command){.name = "count", .step = count};
  self->commands[2] = (motelet_command){.name = "problems", .step = problems, .context = self};
  self->peripherals[0] =
      (motelet_peripheral){.target = "heater", .properties = PROPERTIES, .operations = OPERATIONS, .context = self};
  config->os = "none";
  config->os_image = "Simulated heater";
  config->arch = "armv7";
  config->kernel_version = "1.0.0";
  config->cpu_count = 1;
  config->memory_bytes = UINT64_C(64) * 1024;
  config->ext_info = EXT_INFO;
  config->commands = self->commands;
  config->peripherals = self->peripherals;
}
