/* Steps running jobs, signals them, and keeps their results. */
#include "parts.h"
#include "streams.pb.h"

#define SIGNALLED_CODE 128
#define MAX_CODE 255

static struct motelet_run *find_run(motelet_client *client, uint64_t sid) {
  EACH(struct motelet_run, run, client->runs) if (run->command && run->sid == sid) return run;
  return NULL;
}

static struct motelet_result *find_result(motelet_client *client, uint64_t sid) {
  EACH(struct motelet_result, result, client->results) if (sid != 0 && result->sid == sid) return result;
  return NULL;
}

bool mtl_knows_job(motelet_client *client, uint64_t sid) { return find_run(client, sid) || find_result(client, sid); }

bool mtl_has_jobs(motelet_client *client) {
  EACH(struct motelet_run, run, client->runs) if (run->command) return true;
  EACH(struct motelet_result, result, client->results) if (result->is_unsent) return true;
  return false;
}

static bool send_output(struct motelet_run *run, motelet_Msg_Kind kind, span bytes) {
  if (!run->client->is_online) return false;
  mtl_begin(run->client, kind, run->sid, run->seq);
  mtl_put_raw(run->client, bytes);
  if (!mtl_send_whole(run->client, false)) return false;
  run->seq++;
  return true;
}

/* Until this, the gateway does not show the job as running. */
static bool announce(struct motelet_run *run) {
  return run->seq > 0 || send_output(run, motelet_Msg_Kind_DATA, mtl_span(NULL));
}

size_t motelet_write(motelet_job *job, motelet_stream stream, const void *bytes, size_t size) {
  struct motelet_run *run = (struct motelet_run *)job;
  size_t taken = 0, most = SLICE_BYTES;
  uint32_t max_packet_bytes = run->client->config->max_packet_bytes;
  if (run->is_closed) return size;
  while (taken < size && announce(run)) {
    span chunk = {(const uint8_t *)bytes + taken, size - taken};
    if (chunk.size > most) chunk.size = most;
    if (send_output(run, stream == MOTELET_STDERR ? motelet_Msg_Kind_STDERR : motelet_Msg_Kind_DATA, chunk))
      taken += chunk.size;
    /* How much of a packet the topic leaves is not known. */
    else if (max_packet_bytes && chunk.size > 1 + max_packet_bytes / 4) most = chunk.size / 2;
    else break;
  }
  return taken;
}

static void send_result(motelet_client *client, struct motelet_result *result) {
  if (!result->is_unsent || !client->is_online) return;
  if (result->is_expired) {
    mtl_begin_expired(client, result->sid);
    result->is_unsent = !mtl_send(client, true);
    return;
  }
  /* A lone ERROR #0 could read as a failure to start. */
  if (result->seq == 0) {
    mtl_begin(client, motelet_Msg_Kind_DATA, result->sid, 0);
    if (!mtl_send(client, false)) return;
    result->seq++;
  }
  mtl_begin(client, result->code ? motelet_Msg_Kind_ERROR : motelet_Msg_Kind_DATA, result->sid, result->seq);
  mtl_put_number(client, motelet_ErrorMsg_code_tag, result->code);
  result->is_unsent = !mtl_send(client, true);
}

static void finish(motelet_client *client, struct motelet_run *run, int code, bool is_expired) {
  struct motelet_result *result = &client->results[client->next_result];
  if (++client->next_result == MOTELET_MAX_RESULTS) client->next_result = 0;
  if (result->sid > client->forgotten_sid && client->is_online) client->forgotten_sid = result->sid;
  result->sid = run->sid;
  result->seq = run->seq;
  result->code = (uint8_t)(code < 0 || code > MAX_CODE ? MAX_CODE : code);
  result->is_unsent = !run->is_closed;
  result->is_expired = is_expired;
  run->command = NULL;
}

static int step(struct motelet_run *run) {
  motelet_signal signal = run->job.signal;
  int code;
  if (signal && !run->has_stepped) return SIGNALLED_CODE + (int)signal;
  announce(run);
  run->has_stepped = true;
  run->job.now_ms = run->client->now_ms;
  code = run->command->step(&run->job);
  return signal == MOTELET_KILL ? SIGNALLED_CODE + MOTELET_KILL : code;
}

void mtl_poll_jobs(motelet_client *client) {
  EACH(struct motelet_run, run, client->runs) {
    bool is_expired;
    int code;
    if (!run->command) continue;
    is_expired = !run->has_stepped && mtl_has_expired(client, run->expires_at_ms);
    code = is_expired ? 0 : step(run);
    if (code != MOTELET_RUNNING) finish(client, run, code, is_expired);
  }
  EACH(struct motelet_result, result, client->results) send_result(client, result);
}

void mtl_on_signal(motelet_client *client, uint64_t sid, span body) {
  uint64_t target = mtl_number(body, motelet_SignalCmd_sid_tag);
  uint64_t signal = mtl_number(body, motelet_SignalCmd_signal_tag);
  struct motelet_run *run = find_run(client, target);
  struct motelet_result *result = find_result(client, target);
  if (run && signal == motelet_SignalCmd_Signal_KILL) run->job.signal = MOTELET_KILL;
  if (run && signal == motelet_SignalCmd_Signal_TERM && !run->job.signal) run->job.signal = MOTELET_TERM;
  /* A gateway asks only about a job whose end it has not seen, so that was lost with a connection. */
  if (result) {
    result->is_unsent = true;
    send_result(client, result);
  }
  if (run || (result && result->is_unsent)) {
    mtl_begin(client, motelet_Msg_Kind_DONE, sid, 0);
    mtl_reply(client, sid);
  } else {
    mtl_reply_error(client, sid, motelet_ErrorMsg_Kind_NOT_FOUND, NO_SUBJECT, "no such job");
  }
}

void mtl_on_session_close(motelet_client *client, uint64_t sid) {
  struct motelet_run *run = find_run(client, sid);
  if (!run) return;
  run->job.signal = MOTELET_KILL;
  run->is_closed = true;
}
