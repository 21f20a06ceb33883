#include "writer.h"

#include <pb_encode.h>

#define SUBJECT_BYTES 64
#define LENGTH_BYTES 2

static pb_ostream_t room(motelet_client *client) {
  return pb_ostream_from_buffer(client->message + client->message_size, MOTELET_MESSAGE_BYTES - client->message_size);
}

static void advance(motelet_client *client, const pb_ostream_t *stream, bool has_fitted) {
  client->message_size += stream->bytes_written;
  if (!has_fitted) client->has_overflowed = true;
}

void mtl_begin(motelet_client *client, motelet_Msg_Kind kind, uint64_t sid, uint32_t seq) {
  client->message_size = 0;
  client->has_overflowed = false;
  mtl_put_number(client, motelet_Msg_kind_tag, kind);
  mtl_put_number(client, motelet_Msg_sid_tag, sid);
  mtl_put_number(client, motelet_Msg_seq_tag, seq);
  client->payload_at = mtl_open(client, motelet_Msg_payload_tag);
}

void mtl_put_raw(motelet_client *client, span bytes) {
  pb_ostream_t stream = room(client);
  advance(client, &stream, pb_write(&stream, bytes.bytes, bytes.size));
}

void mtl_put_number(motelet_client *client, uint32_t tag, uint64_t number) {
  pb_ostream_t stream = room(client);
  if (number == 0) return;
  advance(client, &stream, pb_encode_tag(&stream, PB_WT_VARINT, tag) && pb_encode_varint(&stream, number));
}

void mtl_put_bytes(motelet_client *client, uint32_t tag, span bytes) {
  pb_ostream_t stream = room(client);
  advance(client, &stream,
          pb_encode_tag(&stream, PB_WT_STRING, tag) && pb_encode_string(&stream, bytes.bytes, bytes.size));
}

void mtl_put_text(motelet_client *client, uint32_t tag, const char *text) {
  if (text) mtl_put_bytes(client, tag, mtl_span(text));
}

void mtl_put_cause(motelet_client *client, uint32_t tag, span subject, const char *text) {
  size_t opened = mtl_open(client, tag);
  span shown = mtl_printable(subject);
  if (shown.size > SUBJECT_BYTES) shown.size = SUBJECT_BYTES;
  mtl_put_raw(client, shown);
  if (subject.size > 0) mtl_put_raw(client, mtl_span(shown.size < subject.size ? "...: " : ": "));
  mtl_put_raw(client, mtl_span(text));
  mtl_close(client, opened);
}

/* A varint may be padded. Giving every length two bytes saves a pass to measure what follows. */
size_t mtl_open(motelet_client *client, uint32_t tag) {
  const uint8_t length[LENGTH_BYTES] = {0};
  pb_ostream_t stream = room(client);
  advance(client, &stream, pb_encode_tag(&stream, PB_WT_STRING, tag) && pb_write(&stream, length, LENGTH_BYTES));
  return client->message_size;
}

void mtl_close(motelet_client *client, size_t opened) {
  size_t length = client->message_size - opened;
  if (client->has_overflowed) return;
  client->message[opened - 2] = (uint8_t)(length | 0x80);
  client->message[opened - 1] = (uint8_t)(length >> 7);
}

bool mtl_send(motelet_client *client, bool complete) {
  const motelet_config *config = client->config;
  mtl_close(client, client->payload_at);
  mtl_put_number(client, motelet_Msg_complete_tag, complete);
  return !client->has_overflowed && config->publish(config->context, client->message, client->message_size);
}

void mtl_reply(motelet_client *client, uint64_t sid) {
  if (mtl_send(client, true)) return;
  if (client->has_overflowed) {
    mtl_begin(client, motelet_Msg_Kind_ERROR, sid, 0);
    mtl_put_text(client, motelet_ErrorMsg_description_tag, "the reply exceeds MOTELET_MESSAGE_BYTES");
    if (mtl_send(client, true)) return;
  }
  client->lost_reply = true;
}

static void begin_error(motelet_client *client, uint64_t sid, span subject, const char *text) {
  mtl_begin(client, motelet_Msg_Kind_ERROR, sid, 0);
  mtl_put_cause(client, motelet_ErrorMsg_description_tag, subject, text);
}

void mtl_reply_error(motelet_client *client, uint64_t sid, motelet_ErrorMsg_Kind kind, span subject, const char *text) {
  begin_error(client, sid, subject, text);
  mtl_put_number(client, motelet_ErrorMsg_kind_tag, kind);
  mtl_reply(client, sid);
}

void mtl_reply_start_error(motelet_client *client, uint64_t sid, span subject, const char *text) {
  begin_error(client, sid, subject, text);
  mtl_put_number(client, motelet_ErrorMsg_code_tag, START_ERROR_CODE);
  mtl_reply(client, sid);
}
