/* Reads fields where they lie in a command, so that what is not needed costs no memory. */
#ifndef MOTELET_READER_H
#define MOTELET_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
  const uint8_t *bytes;
  size_t size;
} span;

/* Whether it is whole fields to its end. The readers below just stop at one that is not. */
bool mtl_is_message(span message);
/* The same, for each nested message with this tag. */
bool mtl_are_messages(span message, uint32_t tag);

/* Takes the next string or nested message with this tag from `rest`. */
bool mtl_next(span *rest, uint32_t tag, span *value);
/* Its `bytes` are NULL if the field is absent. */
span mtl_bytes(span message, uint32_t tag);
uint64_t mtl_number(span message, uint32_t tag);
uint64_t mtl_fixed64(span message, uint32_t tag);

span mtl_span(const char *text);
bool mtl_equals(span value, const char *text);
bool mtl_has_nul(span value);
/* Its start, as far as that is printable ASCII. A reply that echoed bad UTF-8 could not be read. */
span mtl_printable(span value);
/* Copies all of it and adds a NUL, or returns false. */
bool mtl_copy(char *to, size_t room, span value);

#endif
