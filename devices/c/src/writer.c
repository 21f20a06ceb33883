#include "writer.h"

#include <pb_encode.h>

#include "uptime.h"

#define SUBJECT_BYTES 64
#define LENGTH_BYTES 2
#define MIN_SLICE_BYTES 64

static pb_ostream_t room(motelet_client *client) {
  return pb_ostream_from_buffer(client->message + client->message_size, sizeof client->message - client->message_size);
}

static void advance(motelet_client *client, const pb_ostream_t *stream, bool has_fitted) {
  client->message_size += stream->bytes_written;
  if (!has_fitted) client->has_overflowed = true;
}

void mtl_begin(motelet_client *client, motelet_Msg_Kind kind, uint64_t sid, uint32_t seq) {
  client->message_size = MOTELET_ENVELOPE_BYTES;
  client->has_overflowed = false;
  client->kind = kind;
  client->sid = sid;
  client->seq = seq;
}

void mtl_put_raw(motelet_client *client, span bytes) {
  pb_ostream_t stream = room(client);
  advance(client, &stream, pb_write(&stream, bytes.bytes, bytes.size));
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

static bool encode_number(pb_ostream_t *stream, uint32_t tag, uint64_t number) {
  return number == 0 || (pb_encode_tag(stream, PB_WT_VARINT, tag) && pb_encode_varint(stream, number));
}

void mtl_put_number(motelet_client *client, uint32_t tag, uint64_t number) {
  pb_ostream_t stream = room(client);
  advance(client, &stream, encode_number(&stream, tag, number));
}

/* The envelope is moved to just before the slice, over bytes that have been sent. */
static bool publish(motelet_client *client, size_t at, size_t size, bool complete) {
  const motelet_config *config = client->config;
  uint8_t *start;
  pb_ostream_t stream = pb_ostream_from_buffer(client->message, MOTELET_ENVELOPE_BYTES);
  uint64_t uptime_ms = complete && client->sid ? mtl_uptime(client) : 0;
  bool has_fitted = encode_number(&stream, motelet_Msg_kind_tag, client->kind) &&
                    encode_number(&stream, motelet_Msg_sid_tag, client->sid) &&
                    encode_number(&stream, motelet_Msg_seq_tag, client->seq) &&
                    encode_number(&stream, motelet_Msg_complete_tag, complete) &&
                    encode_number(&stream, motelet_Msg_uptime_ms_tag, uptime_ms) &&
                    pb_encode_tag(&stream, PB_WT_STRING, motelet_Msg_payload_tag) && pb_encode_varint(&stream, size);
  if (!has_fitted || client->has_overflowed || size > SLICE_BYTES) return false;
  start = client->message + at - stream.bytes_written;
  for (size_t i = stream.bytes_written; i-- > 0;) start[i] = client->message[i];
  return config->publish(config->context, start, stream.bytes_written + size);
}

bool mtl_send_whole(motelet_client *client, bool complete) {
  if (!publish(client, MOTELET_ENVELOPE_BYTES, client->message_size - MOTELET_ENVELOPE_BYTES, complete)) return false;
  client->seq++;
  return true;
}

/* A library whose buffer is too small refuses as one that is busy does, so each refusal halves the slice. */
bool mtl_send(motelet_client *client, bool complete) {
  size_t at = MOTELET_ENVELOPE_BYTES, size = client->message_size - at;
  if (mtl_send_whole(client, complete)) return true;
  /* Unasked slices have no id. An empty message makes the gateway drop those of one that broke off. */
  if (size <= MIN_SLICE_BYTES || (client->sid == 0 && !publish(client, at, 0, true))) return false;
  for (size = (size + 1) / 2; at < client->message_size;) {
    bool is_last = size >= client->message_size - at;
    if (is_last) size = client->message_size - at;
    if (publish(client, at, size, complete && is_last)) {
      at += size;
      client->seq++;
    } else if (size > MIN_SLICE_BYTES) {
      size = (size + 1) / 2;
    } else {
      return false;
    }
  }
  return true;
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

void mtl_begin_expired(motelet_client *client, uint64_t sid) {
  begin_error(client, sid, mtl_span(NULL), "the command came too late");
  mtl_put_number(client, motelet_ErrorMsg_kind_tag, motelet_ErrorMsg_Kind_EXPIRED);
}

static bool send_start_error(motelet_client *client, uint64_t sid, span subject, const char *text) {
  begin_error(client, sid, subject, text);
  mtl_put_number(client, motelet_ErrorMsg_code_tag, START_ERROR_CODE);
  return mtl_send_whole(client, true);
}

/* The error of a stream cannot be sliced. The second try does not read `subject`, which the first may overwrite. */
void mtl_reply_start_error(motelet_client *client, uint64_t sid, span subject, const char *text) {
  if (!send_start_error(client, sid, subject, text) && !send_start_error(client, sid, mtl_span(NULL), text))
    client->lost_reply = true;
}
