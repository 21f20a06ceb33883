/* The life of a client: commands to their handlers, polling, and sleep. */
#include <string.h>

#include "parts.h"

#define SID_LIMIT (UINT64_C(1) << 53)

void motelet_init(motelet_client *client, const motelet_config *config) {
  memset(client, 0, sizeof *client);
  client->config = config;
}

static void on_sleep(motelet_client *client) {
  /* With a job, the request stands and is made again on the next connection. */
  if (!client->said_sleepy || mtl_has_jobs(client)) return;
  client->wants_sleep = client->said_sleepy = false;
  client->config->sleep(client->config->context);
}

/* Returns whether it is a kind that has no reply. */
static bool take_notice(motelet_client *client, uint64_t kind, uint64_t sid, bool is_whole) {
  if (kind == motelet_Cmd_Kind_SESSION_CLOSE) {
    if (is_whole) mtl_on_session_close(client, sid);
    return true;
  }
  if (kind == motelet_Cmd_Kind_SLEEP) {
    if (is_whole) on_sleep(client);
    return true;
  }
  if (kind == motelet_Cmd_Kind_REJECT) {
    /* The connection is about to be closed, and output that was on its way then would be lost. */
    if (is_whole) client->is_online = client->said_sleepy = false;
    return true;
  }
  return kind == motelet_Cmd_Kind_DATA || kind == motelet_Cmd_Kind_TTY_RESIZE || kind == motelet_Cmd_Kind_CREDIT ||
         kind == motelet_Cmd_Kind_USAGE_WATCH || kind == motelet_Cmd_Kind_PERIPHERAL_COLLECT_METRICS;
}

static void on_ping(motelet_client *client, uint64_t sid) {
  mtl_begin(client, motelet_Msg_Kind_DONE, sid, 0);
  mtl_reply(client, sid);
}

static void on_expired(motelet_client *client, uint64_t sid) {
  mtl_begin_expired(client, sid);
  mtl_reply(client, sid);
}

/* Direct calls, not a table, so that the worst stack can be read from the image. */
static void dispatch(motelet_client *client, uint64_t kind, uint64_t sid, span body, uint64_t expires_at_ms) {
  if (mtl_has_expired(client, expires_at_ms)) on_expired(client, sid);
  else if (kind == motelet_Cmd_Kind_PING) on_ping(client, sid);
  else if (kind == motelet_Cmd_Kind_NODE_INFO_GET) mtl_on_node_info(client, sid, body);
  else if (kind == motelet_Cmd_Kind_EXEC) mtl_on_exec(client, sid, body, expires_at_ms);
  else if (kind == motelet_Cmd_Kind_SIGNAL) mtl_on_signal(client, sid, body);
  else if (kind == motelet_Cmd_Kind_PERIPHERAL_LIST) mtl_on_list(client, sid, body);
  else if (kind == motelet_Cmd_Kind_PERIPHERAL_ENSURE) mtl_on_ensure(client, sid, body);
  else if (kind == motelet_Cmd_Kind_PERIPHERAL_DELETE) mtl_on_delete(client, sid, body);
  else if (kind == motelet_Cmd_Kind_PERIPHERAL_OPERATE) mtl_on_operate(client, sid, body);
  else mtl_reply_error(client, sid, motelet_ErrorMsg_Kind_NOT_SUPPORTED, NO_SUBJECT, "not supported by this device");
}

static const char *fault_of(span envelope, span body) {
  if (!mtl_is_message(envelope)) return "the command is cut short: it may exceed the device's MQTT buffer";
  /* Rule 2: a command is one envelope. A slice of one could pass for a shorter command. */
  if (!mtl_number(envelope, motelet_Cmd_complete_tag) || mtl_number(envelope, motelet_Cmd_seq_tag))
    return "the command is not one complete envelope";
  return mtl_is_message(body) ? NULL : MALFORMED;
}

bool motelet_receive(motelet_client *client, const void *payload, size_t size) {
  span envelope = {payload, size};
  span body = mtl_bytes(envelope, motelet_Cmd_payload_tag);
  uint64_t kind = mtl_number(envelope, motelet_Cmd_kind_tag);
  uint64_t sid = mtl_number(envelope, motelet_Cmd_sid_tag);
  const char *fault = fault_of(envelope, body);
  if (take_notice(client, kind, sid, mtl_is_message(envelope))) return true;
  /* No gateway could take a reply to these, and any reply to the sid of a job would end its stream. */
  if (sid == 0 || sid >= SID_LIMIT || mtl_knows_job(client, sid)) return true;
  client->lost_reply = false;
  if (!fault) dispatch(client, kind, sid, body, mtl_number(envelope, motelet_Cmd_expires_at_ms_tag));
  else if (kind == motelet_Cmd_Kind_EXEC) mtl_reply_start_error(client, sid, NO_SUBJECT, fault);
  else mtl_reply_error(client, sid, motelet_ErrorMsg_Kind_COMMON, NO_SUBJECT, fault);
  return !client->lost_reply;
}

void motelet_poll(motelet_client *client, uint32_t now_ms) {
  bool is_sleepy;
  mtl_tick(client, now_ms);
  mtl_poll_jobs(client);
  is_sleepy = client->is_online && client->wants_sleep && !client->said_sleepy && !mtl_has_jobs(client);
  mtl_poll_peripherals(client, is_sleepy);
  mtl_poll_node(client);
  if (!is_sleepy) return;
  mtl_begin(client, motelet_Msg_Kind_STATE, 0, 0);
  mtl_put_number(client, motelet_StateMsg_kind_tag, motelet_StateMsg_Kind_SLEEPY);
  client->said_sleepy = mtl_send(client, true);
}

void motelet_disconnected(motelet_client *client) {
  client->is_online = client->said_sleepy = false;
  /* The next gateway may count its ids from lower down. */
  client->forgotten_sid = 0;
}

void motelet_request_sleep(motelet_client *client) {
  client->wants_sleep = client->config->sleep && client->config->wake_interval_seconds > 0;
}
