/* What the parts of the client offer each other. A handler's `body` is a whole message.
 * It may lie in the MQTT library's only buffer, so a handler does not read it after a callback or a send. */
#ifndef MOTELET_PARTS_H
#define MOTELET_PARTS_H

#include "uptime.h"
#include "writer.h"

#define EACH(type, item, array) for (type *item = (array); item < (array) + sizeof(array) / sizeof *(array); item++)
#define IS_TWIN_OF(twin, owner, client) ((twin)->property && (client)->bindings + (twin)->binding == (owner))
#define NO_SUBJECT mtl_span(NULL)
/* Callbacks get a byte more than a value may have, so that one which snprintf has cut shows as too long. */
#define VALUE_ROOM (MOTELET_VALUE_BYTES + 1)
#define MALFORMED "the command is malformed"

/* node.c */
void mtl_on_node_info(motelet_client *client, uint64_t sid, span body);
void mtl_poll_node(motelet_client *client);

/* job_start.c */
void mtl_on_exec(motelet_client *client, uint64_t sid, span body, uint64_t expires_at_ms);

/* jobs.c */
bool mtl_knows_job(motelet_client *client, uint64_t sid);
bool mtl_has_jobs(motelet_client *client);
void mtl_on_signal(motelet_client *client, uint64_t sid, span body);
void mtl_on_session_close(motelet_client *client, uint64_t sid);
void mtl_poll_jobs(motelet_client *client);

/* peripherals.c */
void mtl_on_list(motelet_client *client, uint64_t sid, span body);
void mtl_on_ensure(motelet_client *client, uint64_t sid, span body);
void mtl_on_delete(motelet_client *client, uint64_t sid, span body);
void mtl_on_operate(motelet_client *client, uint64_t sid, span body);

/* sampling.c */
/* Samples it now, and takes the status that is put next as reported. */
void mtl_refresh(motelet_client *client, struct motelet_binding *binding);
void mtl_put_status(motelet_client *client, const struct motelet_binding *binding);
/* With `is_last_chance`, news does not wait for its interval. */
void mtl_poll_peripherals(motelet_client *client, bool is_last_chance);

/* dead_band.c */
uint64_t mtl_millionths_of_double(uint64_t bits);
bool mtl_has_moved(const char *from, const char *to, uint64_t dead_band);

#endif
