/* Builds one Msg at a time in the client's buffer. An overflow is remembered, and such a Msg is never sent. */
#ifndef MOTELET_WRITER_H
#define MOTELET_WRITER_H

#include "envelope.pb.h"
#include "motelet.h"
#include "reader.h"

/* The most payload that one envelope carries. */
#define SLICE_BYTES (MOTELET_MESSAGE_BYTES - MOTELET_ENVELOPE_BYTES)
#define START_ERROR_CODE 128

/* What is put after this is the payload. */
void mtl_begin(motelet_client *client, motelet_Msg_Kind kind, uint64_t sid, uint32_t seq);
void mtl_put_raw(motelet_client *client, span bytes);
void mtl_put_number(motelet_client *client, uint32_t tag, uint64_t number);
void mtl_put_bytes(motelet_client *client, uint32_t tag, span bytes);
/* NULL is left out. */
void mtl_put_text(motelet_client *client, uint32_t tag, const char *text);
/* "subject: text", or the text alone for an empty subject. A long or unprintable one ends in "...". */
void mtl_put_cause(motelet_client *client, uint32_t tag, span subject, const char *text);
/* Starts a nested field, and returns what closes it. */
size_t mtl_open(motelet_client *client, uint32_t tag);
void mtl_close(motelet_client *client, size_t opened);

/* As one envelope, or not at all. */
bool mtl_send_whole(motelet_client *client, bool complete);
/* In as many slices as `publish` needs (rule 3). The client's `seq` is then that of the next. */
bool mtl_send(motelet_client *client, bool complete);
/* Sends the Msg as the whole reply to `sid`, or an error if it has overflowed. */
void mtl_reply(motelet_client *client, uint64_t sid);
void mtl_reply_error(motelet_client *client, uint64_t sid, motelet_ErrorMsg_Kind kind, span subject, const char *text);
/* Puts the whole of the error for a command that came too late. */
void mtl_begin_expired(motelet_client *client, uint64_t sid);
void mtl_reply_start_error(motelet_client *client, uint64_t sid, span subject, const char *text);

#endif
