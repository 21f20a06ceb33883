/* Writes desired values, reads properties, and reports what has changed. */
#include <string.h>

#include "parts.h"
#include "peripherals.pb.h"

static const char *write_twin(struct motelet_binding *binding, struct motelet_twin *twin) {
  const char *error;
  if (!twin->is_unwritten) return NULL;
  error = twin->property->write(binding->peripheral->context, twin->desired);
  twin->is_unwritten = error != NULL;
  return error;
}

static const char *read_twin(struct motelet_binding *binding, struct motelet_twin *twin) {
  char value[VALUE_ROOM] = {0};
  const char *error;
  if (!twin->property->read) return NULL;
  error = twin->property->read(binding->peripheral->context, value, sizeof value);
  if (error) return error;
  if (value[MOTELET_VALUE_BYTES - 1]) return "the value exceeds MOTELET_VALUE_BYTES";
  /* Until there is news, `value` is the last one reported, so that a slow drift adds up. */
  if (twin->has_value && !twin->has_news && !mtl_has_moved(twin->value, value, twin->dead_band)) return NULL;
  memcpy(twin->value, value, sizeof twin->value);
  twin->has_value = twin->has_news = binding->has_news = true;
  return NULL;
}

static void sample(motelet_client *client, struct motelet_binding *binding) {
  const char *error = NULL, *failed_property = NULL;
  EACH(struct motelet_twin, twin, client->twins) {
    const char *write_error, *read_error;
    if (!IS_TWIN_OF(twin, binding, client)) continue;
    write_error = write_twin(binding, twin);
    read_error = read_twin(binding, twin);
    if (error || !(write_error || read_error)) continue;
    error = write_error ? write_error : read_error;
    failed_property = twin->property->name;
  }
  if (error != binding->error || failed_property != binding->failed_property) binding->has_news = true;
  binding->error = error;
  binding->failed_property = failed_property;
  binding->sampled_at = client->now_ms;
}

static void mark_reported(motelet_client *client, struct motelet_binding *binding) {
  EACH(struct motelet_twin, twin, client->twins) if (IS_TWIN_OF(twin, binding, client)) twin->has_news = false;
  binding->has_news = false;
  binding->reported_at = client->now_ms;
}

void mtl_refresh(motelet_client *client, struct motelet_binding *binding) {
  EACH(struct motelet_twin, twin, client->twins) if (IS_TWIN_OF(twin, binding, client)) twin->has_news = true;
  sample(client, binding);
  mark_reported(client, binding);
}

static void put_state(motelet_client *client, const char *subject, const char *error) {
  mtl_put_number(client, motelet_PeripheralStatusMsg_state_tag,
                 error ? motelet_PeripheralStatusMsg_State_ERRORED : motelet_PeripheralStatusMsg_State_CONNECTED);
  if (error) mtl_put_cause(client, motelet_PeripheralStatusMsg_message_tag, mtl_span(subject), error);
}

void mtl_put_status(motelet_client *client, const struct motelet_binding *binding) {
  size_t state_at;
  mtl_put_number(client, motelet_PeripheralStatusMsg_kind_tag, motelet_PeripheralType_NORMAL);
  mtl_put_text(client, motelet_PeripheralStatusMsg_name_tag, binding->name);
  mtl_put_number(client, motelet_PeripheralStatusMsg_revision_tag, binding->revision);
  if (client->has_overflowed) return;
  state_at = client->message_size;
  put_state(client, binding->failed_property, binding->error);
  EACH(const struct motelet_twin, twin, client->twins) {
    size_t opened;
    if (!IS_TWIN_OF(twin, binding, client) || !twin->has_value) continue;
    opened = mtl_open(client, motelet_PeripheralStatusMsg_properties_tag);
    mtl_put_text(client, motelet_PeripheralStatusMsg_PropertiesEntry_key_tag, twin->property->name);
    mtl_put_text(client, motelet_PeripheralStatusMsg_PropertiesEntry_value_tag, twin->value);
    mtl_close(client, opened);
  }
  if (!client->has_overflowed) return;
  client->message_size = state_at;
  client->has_overflowed = false;
  put_state(client, NULL, "its status exceeds MOTELET_MESSAGE_BYTES");
}

void mtl_poll_peripherals(motelet_client *client, bool is_last_chance) {
  EACH(struct motelet_binding, binding, client->bindings) {
    if (!binding->peripheral) continue;
    if (client->now_ms - binding->sampled_at >= binding->sample_ms) sample(client, binding);
    if (!binding->has_news || !client->is_online) continue;
    if (!is_last_chance && client->now_ms - binding->reported_at < binding->report_ms) continue;
    mtl_begin(client, motelet_Msg_Kind_PERIPHERAL_STATUS, 0, 0);
    mtl_put_status(client, binding);
    if (mtl_send(client, true)) mark_reported(client, binding);
  }
}
