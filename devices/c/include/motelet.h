/*
 * Makes a microcontroller a Motelet device. C99 on nanopb: no heap, no system calls, no globals.
 *
 * The caller owns the MQTT connection. It subscribes to <topicNamespace>/cmd, hands each payload to
 * motelet_receive, calls motelet_poll often, and calls motelet_disconnected when a connection ends.
 *
 * - All calls on one client come from one thread, and none from an interrupt.
 * - No callback may block. A step may call motelet_write and motelet_getenv; any callback may call
 *   motelet_update and motelet_request_sleep. No other call may be made from a callback.
 * - Text is UTF-8 and ends with NUL. A list ends with an entry whose first member is NULL, and a NULL
 *   list is empty.
 * - Fill structs by member name: later versions may add members, for which zero keeps this behaviour.
 */
#ifndef MOTELET_H
#define MOTELET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Sizes. Override them with -D, alike for the library and for every file that includes this one.
 * What does not fit is refused with an error that names the setting. */

#ifndef MOTELET_MESSAGE_BYTES
#define MOTELET_MESSAGE_BYTES 512 /* The largest payload that is published: 384 to 16383. */
#endif
#ifndef MOTELET_MAX_JOBS
#define MOTELET_MAX_JOBS 2 /* Running at once. */
#endif
#ifndef MOTELET_MAX_RESULTS
#define MOTELET_MAX_RESULTS 8 /* Ended jobs that are remembered: at least MOTELET_MAX_JOBS. */
#endif
#ifndef MOTELET_MAX_ARGS
#define MOTELET_MAX_ARGS 8 /* Words of a command, its name included. */
#endif
#ifndef MOTELET_JOB_BYTES
#define MOTELET_JOB_BYTES 192 /* A job's words and its variables' names and values, each with a NUL. */
#endif
#ifndef MOTELET_MAX_PERIPHERALS
#define MOTELET_MAX_PERIPHERALS 4
#endif
#ifndef MOTELET_MAX_PROPERTIES
#define MOTELET_MAX_PROPERTIES 16 /* Of all Peripherals together. */
#endif
#ifndef MOTELET_NAME_BYTES
#define MOTELET_NAME_BYTES 64 /* A Peripheral's name, with its NUL. */
#endif
#ifndef MOTELET_VALUE_BYTES
#define MOTELET_VALUE_BYTES 24 /* A property's value or an operation's result, with its NUL. */
#endif

/* Jobs */

enum { MOTELET_RUNNING = -1 };
typedef enum { MOTELET_NO_SIGNAL = 0, MOTELET_KILL = 9, MOTELET_TERM = 15 } motelet_signal;
typedef enum { MOTELET_STDOUT, MOTELET_STDERR } motelet_stream;

/* One run of a command. It stays at its address until it ends. A step changes only `state`. */
typedef struct {
  int argc;
  const char *argv[MOTELET_MAX_ARGS + 1];
  void *context;   /* The command's. */
  uint32_t now_ms; /* As given to motelet_poll. */
  /* After TERM the job should end soon. After KILL this step is its last, and its exit code is 137.
   * A job that is signalled before its first step has none. */
  motelet_signal signal;
  uintptr_t state[4]; /* Zero at the first step. */
} motelet_job;

typedef struct {
  const char *name; /* The first word of the container's command. */
  /* Called by each motelet_poll, with or without a connection, until it returns an exit code from
   * 0 to 255 in place of MOTELET_RUNNING. */
  int (*step)(motelet_job *job);
  const char *const *variables; /* What it needs of the pod's environment. The rest is skipped. */
  void *context;
} motelet_command;

/* Sends output, and returns how many bytes were taken. That is fewer than `size` while there is no
 * connection or `publish` refuses: offer the rest in a later step, or drop it. Up to
 * MOTELET_MESSAGE_BYTES - 32 bytes are taken whole or not at all, or a quarter of `max_packet_bytes` if
 * that is set and less. Output that was on its way when a connection broke is lost, and the pod's log
 * says so. An exit code is sent again. */
size_t motelet_write(motelet_job *job, motelet_stream stream, const void *bytes, size_t size);

/* NULL unless the pod sets the variable and the command lists it. Valid until the job ends. */
const char *motelet_getenv(const motelet_job *job, const char *name);

/* Peripherals. Their callbacks get the peripheral's context. They return NULL for success, or else
 * the cause, as text that stays valid. */

typedef struct {
  const char *name;
  /* Puts text into the `size` bytes of `value`. A dead band applies to plain decimals such as "-21.5",
   * of up to 12 digits before the point, and to the nearest millionth. NULL if write-only. */
  const char *(*read)(void *context, char *value, size_t size);
  /* Gets the desired value whenever the Peripheral changes, so perhaps the same one again, and after a
   * failure at each sample. NULL if read-only. */
  const char *(*write)(void *context, const char *value);
} motelet_property;

typedef struct {
  const char *name;
  /* `data` is bytes, with no NUL added, and is valid during the call. It may put text into `result`. */
  const char *(*run)(void *context, const uint8_t *data, size_t data_size, char *result, size_t size);
} motelet_operation;

typedef struct {
  const char *target; /* Serves each Peripheral that has this spec.connector.target. */
  const motelet_property *properties;
  const motelet_operation *operations;
  void *context;
} motelet_peripheral;

/* The device */

/* Sets an annotation or a label of the Node. */
typedef struct {
  const char *key;
  const char *value;
  bool is_label;
} motelet_ext_info;

/* It must outlive the client, with all it points to. Only `publish` is required. */
typedef struct {
  /* Publishes to <topicNamespace>/msg, in order, at any QoS. `payload` is valid during the call.
   * Returns false if it cannot take the message now; a long reply or status is then offered in slices.
   * It may overwrite the payload that motelet_receive was given, as may any other callback. */
  bool (*publish)(void *context, const uint8_t *payload, size_t size);
  /* The answer to motelet_request_sleep. The gateway is about to close the connection. */
  void (*sleep)(void *context);
  void *context;

  const char *os, *os_image, *arch, *kernel_version, *boot_id, *machine_id;
  uint32_t cpu_count;
  uint64_t memory_bytes, storage_bytes;
  uint32_t wake_interval_seconds; /* If it sleeps: it connects at least this often. At most a week. */

  const motelet_ext_info *ext_info; /* Read on each connection, and after motelet_update. */
  const motelet_command *commands;
  const motelet_peripheral *peripherals;

  /* The largest MQTT packet that the MQTT library takes, with its topic and header, such as PubSubClient's
   * getBufferSize(). The gateway refuses a larger command, with an error that names the limit. */
  uint32_t max_packet_bytes;
  /* Reads the clock that motelet_poll is given. Without it, a command's expiry is judged by the last poll. */
  uint32_t (*now_ms)(void *context);
} motelet_config;

/* Allocate it anywhere, and do not move it after motelet_init. Its members are private. */
typedef struct motelet_client motelet_client;
#include "motelet_state.h"

void motelet_init(motelet_client *client, const motelet_config *config);

/* Handles one payload, which is not used after the call. If the MQTT library had room only for the start
 * of one, pass that: the command is refused with an error that says so. Returns false if `publish`
 * refused a reply. That reply is lost, so close the connection and make another. */
bool motelet_receive(motelet_client *client, const void *payload, size_t size);

/* Steps jobs, samples properties, and sends what is due. Call it with or without a connection.
 * `now_ms` is from any steady clock, and may wrap. */
void motelet_poll(motelet_client *client, uint32_t now_ms);

/* Call it when a connection has ended, before the next one's first payload. Jobs and peripherals go on. */
void motelet_disconnected(motelet_client *client);

enum {
  MOTELET_NOT_READY = 1,
  MOTELET_MEMORY_PRESSURE = 2,
  MOTELET_DISK_PRESSURE = 4,
  MOTELET_PID_PRESSURE = 8,
  MOTELET_NETWORK_UNAVAILABLE = 16
};

/* Sets the Node's conditions to a sum of the above, at first 0. The next poll sends them, with the ext info. */
void motelet_update(motelet_client *client, unsigned problems);

/* Asks for one call of `sleep`, which comes once no job runs and the gateway has no work waiting. The
 * request outlasts a lost connection. It needs `sleep` and `wake_interval_seconds`. */
void motelet_request_sleep(motelet_client *client);

#ifdef __cplusplus
}
#endif
#endif
