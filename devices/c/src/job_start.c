/* Turns an EXEC into a run, keeping only the words and the variables that its command lists. */
#include <string.h>

#include "parts.h"
#include "streams.pb.h"

static const char *keep(struct motelet_run *run, span text) {
  if (mtl_has_nul(text)) return "an argument or a variable holds a NUL";
  if (!mtl_copy(run->text + run->text_size, MOTELET_JOB_BYTES - run->text_size, text))
    return "its arguments and variables exceed MOTELET_JOB_BYTES";
  run->text_size += text.size + 1;
  return NULL;
}

static const char *keep_words(struct motelet_run *run, span body) {
  const char *error = NULL;
  span word;
  while (!error && mtl_next(&body, motelet_ExecOrAttachCmd_command_tag, &word)) {
    if (run->job.argc == MOTELET_MAX_ARGS) return "its arguments exceed MOTELET_MAX_ARGS";
    run->job.argv[run->job.argc++] = run->text + run->text_size;
    error = keep(run, word);
  }
  return error;
}

static bool is_listed(const char *const *names, span name) {
  for (; names && *names; names++)
    if (mtl_equals(name, *names)) return true;
  return false;
}

static const char *keep_variables(struct motelet_run *run, const char *const *names, span body) {
  const char *error = NULL;
  span entry;
  run->variables_at = run->text_size;
  while (!error && mtl_next(&body, motelet_ExecOrAttachCmd_envs_tag, &entry)) {
    span name = mtl_bytes(entry, motelet_ExecOrAttachCmd_EnvsEntry_key_tag);
    if (!is_listed(names, name)) continue;
    error = keep(run, name);
    if (!error) error = keep(run, mtl_bytes(entry, motelet_ExecOrAttachCmd_EnvsEntry_value_tag));
  }
  return error;
}

static struct motelet_run *free_run(motelet_client *client) {
  EACH(struct motelet_run, run, client->runs) if (!run->command) return run;
  return NULL;
}

static const char *start(motelet_client *client, uint64_t sid, span name, span body, uint64_t expires_at_ms) {
  const motelet_command *command = client->config->commands;
  struct motelet_run *run = free_run(client);
  const char *error;
  while (command && command->name && !mtl_equals(name, command->name)) command++;
  if (!mtl_are_messages(body, motelet_ExecOrAttachCmd_envs_tag)) return MALFORMED;
  if (!command || !command->name) return "command not found: this device runs only those in its firmware";
  if (mtl_number(body, motelet_ExecOrAttachCmd_stdin_tag)) return "this device gives jobs no standard input";
  /* A gateway's ids rise, so only one this old can be a repeat that is no longer remembered. */
  if (sid <= client->forgotten_sid) return "it may have run already: its id is older than MOTELET_MAX_RESULTS jobs";
  if (!run) return "the device is busy: MOTELET_MAX_JOBS are running";
  memset(run, 0, sizeof *run);
  error = keep_words(run, body);
  if (!error) error = keep_variables(run, command->variables, body);
  if (error) return error;
  run->job.context = command->context;
  run->command = command;
  run->client = client;
  run->sid = sid;
  run->expires_at_ms = expires_at_ms;
  return NULL;
}

void mtl_on_exec(motelet_client *client, uint64_t sid, span body, uint64_t expires_at_ms) {
  span rest = body, name = {NULL, 0};
  const char *error;
  if (!mtl_number(body, motelet_ExecOrAttachCmd_job_tag)) {
    mtl_reply_error(client, sid, motelet_ErrorMsg_Kind_NOT_SUPPORTED, NO_SUBJECT, "this device runs only jobs");
    return;
  }
  mtl_next(&rest, motelet_ExecOrAttachCmd_command_tag, &name);
  error = start(client, sid, name, body, expires_at_ms);
  if (error) mtl_reply_start_error(client, sid, name, error);
}

const char *motelet_getenv(const motelet_job *job, const char *name) {
  const struct motelet_run *run = (const struct motelet_run *)job;
  const char *key = run->text + run->variables_at;
  while (key < run->text + run->text_size) {
    const char *value = key + strlen(key) + 1;
    if (mtl_equals(mtl_span(key), name)) return value;
    key = value + strlen(value) + 1;
  }
  return NULL;
}
