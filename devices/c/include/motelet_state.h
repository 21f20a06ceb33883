/* Private, and free to change. It is here only so that a caller can allocate a client. Include motelet.h. */
#ifndef MOTELET_STATE_H
#define MOTELET_STATE_H

#if MOTELET_MESSAGE_BYTES < 384 || MOTELET_MESSAGE_BYTES > 16383
#error "MOTELET_MESSAGE_BYTES must be from 384 to 16383"
#endif
#if MOTELET_MAX_RESULTS < MOTELET_MAX_JOBS
#error "MOTELET_MAX_RESULTS must be at least MOTELET_MAX_JOBS"
#endif

/* The most that an envelope adds to its payload. */
#define MOTELET_ENVELOPE_BYTES 32

struct motelet_run {
  motelet_job job;                /* First, so that a job leads to its run. */
  const motelet_command *command; /* NULL while the slot is free. */
  motelet_client *client;
  uint64_t sid, expires_at_ms;
  uint32_t seq;
  bool has_stepped, is_closed;
  size_t variables_at, text_size;
  char text[MOTELET_JOB_BYTES]; /* The words, then pairs of name and value. */
};

struct motelet_result {
  uint64_t sid;
  uint32_t seq;
  uint8_t code;
  bool is_unsent, is_expired;
};

/* One Peripheral resource. */
struct motelet_binding {
  const motelet_peripheral *peripheral; /* NULL while the slot is free. */
  const char *error, *failed_property;
  uint32_t revision, sample_ms, report_ms, sampled_at, reported_at;
  bool has_news;
  bool is_named; /* By the command that is being answered. */
  char name[MOTELET_NAME_BYTES];
};

/* One property of a binding. */
struct motelet_twin {
  uint64_t dead_band;               /* In millionths. */
  const motelet_property *property; /* NULL while the slot is free. */
  uint16_t binding;                 /* An index, which packs tighter than a pointer. */
  bool has_value : 1, has_news : 1, is_unwritten : 1;
  char value[MOTELET_VALUE_BYTES], desired[MOTELET_VALUE_BYTES];
};

struct motelet_client {
  const motelet_config *config;
  uint32_t now_ms;
  unsigned problems;
  /* Online is from the reply to NODE_INFO_GET ALL until REJECT or the connection's end. */
  bool is_online, has_node_news, wants_sleep, said_sleepy, lost_reply, has_overflowed;
  size_t next_result;
  uint64_t uptime_ms;     /* At the last poll, and 0 before the first. Unlike `now_ms`, it does not wrap. */
  uint64_t forgotten_sid; /* The highest that left `results` during this connection. */
  struct motelet_run runs[MOTELET_MAX_JOBS];
  struct motelet_result results[MOTELET_MAX_RESULTS];
  struct motelet_binding bindings[MOTELET_MAX_PERIPHERALS];
  struct motelet_twin twins[MOTELET_MAX_PROPERTIES];
  /* The Msg that is being built. Its payload follows room for an envelope. */
  uint64_t sid;
  uint32_t kind, seq;
  size_t message_size;
  uint8_t message[MOTELET_ENVELOPE_BYTES + MOTELET_MESSAGE_BYTES];
};

#endif
