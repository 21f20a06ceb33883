#include "reader.h"

#include <pb_decode.h>
#include <string.h>

typedef struct {
  uint32_t tag;
  pb_wire_type_t type;
  uint64_t number;
  span value;
} field;

/* Leaves `rest` as it was if no whole field follows. */
static bool take(span *rest, field *next) {
  pb_istream_t stream = pb_istream_from_buffer(rest->bytes, rest->size);
  bool is_end, is_whole;
  size_t length = 0;
  if (!pb_decode_tag(&stream, &next->type, &next->tag, &is_end) || next->tag == 0) return false;
  switch (next->type) {
    case PB_WT_VARINT:
      is_whole = pb_decode_varint(&stream, &next->number);
      break;
    case PB_WT_64BIT:
      is_whole = pb_decode_fixed64(&stream, &next->number);
      break;
    case PB_WT_STRING:
      is_whole = pb_decode_varint(&stream, &next->number) && next->number <= stream.bytes_left;
      if (is_whole) length = (size_t)next->number;
      break;
    default:
      is_whole = pb_skip_field(&stream, next->type);
  }
  if (!is_whole) return false;
  next->value.bytes = rest->bytes + (rest->size - stream.bytes_left);
  next->value.size = length;
  rest->bytes = next->value.bytes + length;
  rest->size = stream.bytes_left - length;
  return true;
}

bool mtl_is_message(span message) {
  field next;
  while (take(&message, &next)) continue;
  return message.size == 0;
}

bool mtl_are_messages(span message, uint32_t tag) {
  span nested;
  while (mtl_next(&message, tag, &nested))
    if (!mtl_is_message(nested)) return false;
  return true;
}

bool mtl_next(span *rest, uint32_t tag, span *value) {
  field next;
  while (take(rest, &next)) {
    if (next.tag != tag || next.type != PB_WT_STRING) continue;
    *value = next.value;
    return true;
  }
  return false;
}

span mtl_bytes(span message, uint32_t tag) {
  span last = {NULL, 0};
  while (mtl_next(&message, tag, &last)) continue;
  return last;
}

static uint64_t last_number(span message, uint32_t tag, pb_wire_type_t type) {
  uint64_t last = 0;
  field next;
  while (take(&message, &next))
    if (next.tag == tag && next.type == type) last = next.number;
  return last;
}

uint64_t mtl_number(span message, uint32_t tag) { return last_number(message, tag, PB_WT_VARINT); }

uint64_t mtl_fixed64(span message, uint32_t tag) { return last_number(message, tag, PB_WT_64BIT); }

span mtl_span(const char *text) {
  span value = {(const uint8_t *)text, text ? strlen(text) : 0};
  return value;
}

bool mtl_equals(span value, const char *text) {
  return value.size == strlen(text) && (value.size == 0 || memcmp(value.bytes, text, value.size) == 0);
}

bool mtl_has_nul(span value) { return value.size > 0 && memchr(value.bytes, 0, value.size); }

span mtl_printable(span value) {
  span start = {value.bytes, 0};
  while (start.size < value.size && value.bytes[start.size] >= 0x20 && value.bytes[start.size] < 0x7f) start.size++;
  return start;
}

bool mtl_copy(char *to, size_t room, span value) {
  if (value.size >= room || mtl_has_nul(value)) return false;
  if (value.size > 0) memcpy(to, value.bytes, value.size);
  to[value.size] = '\0';
  return true;
}
