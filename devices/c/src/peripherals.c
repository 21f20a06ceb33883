/* The peripheral commands, which bind Peripheral resources to the firmware's table. */
#include <string.h>

#include "parts.h"
#include "peripherals.pb.h"

#define DEFAULT_SAMPLE_MS 1000
#define DEFAULT_REPORT_MS 10000

static struct motelet_binding *find_binding(motelet_client *client, span name) {
  EACH(struct motelet_binding, binding, client->bindings)
    if (binding->peripheral && mtl_equals(name, binding->name)) return binding;
  return NULL;
}

static void unbind(motelet_client *client, struct motelet_binding *binding) {
  if (!binding) return;
  EACH(struct motelet_twin, twin, client->twins) if (IS_TWIN_OF(twin, binding, client)) memset(twin, 0, sizeof *twin);
  memset(binding, 0, sizeof *binding);
}

static struct motelet_binding *free_binding(motelet_client *client) {
  EACH(struct motelet_binding, binding, client->bindings) if (!binding->peripheral) return binding;
  return NULL;
}

static struct motelet_twin *free_twin(motelet_client *client) {
  EACH(struct motelet_twin, twin, client->twins) if (!twin->property) return twin;
  return NULL;
}

static const char *bind_property(motelet_client *client, struct motelet_binding *binding, span name, span spec) {
  const motelet_property *property = binding->peripheral->properties;
  struct motelet_twin *twin = free_twin(client);
  span desired = mtl_bytes(spec, motelet_PeripheralProperty_desired_tag);
  while (property && property->name && !mtl_equals(name, property->name)) property++;
  if (!property || !property->name) return "the firmware has no such property";
  if (!twin) return "the device's properties exceed MOTELET_MAX_PROPERTIES";
  if (desired.bytes && !property->write) return "it is read-only";
  if (!mtl_copy(twin->desired, sizeof twin->desired, desired))
    return "the desired value exceeds MOTELET_VALUE_BYTES, or holds a NUL";
  twin->binding = (uint16_t)(binding - client->bindings);
  twin->property = property;
  twin->is_unwritten = desired.bytes != NULL;
  twin->dead_band = mtl_millionths_of_double(mtl_fixed64(spec, motelet_PeripheralProperty_dead_band_tag));
  return NULL;
}

static uint32_t interval(span body, uint32_t tag, uint32_t otherwise) {
  uint32_t ms = (uint32_t)mtl_number(body, tag);
  return ms ? ms : otherwise;
}

/* On an error, `subject` is what it is about. */
static const char *bind_peripheral(motelet_client *client, struct motelet_binding *binding, span body, span *subject) {
  const motelet_peripheral *peripheral = client->config->peripherals;
  span connector = mtl_bytes(body, motelet_PeripheralEnsureCmd_connector_tag), spec;
  const char *error = NULL;
  if (mtl_number(body, motelet_PeripheralEnsureCmd_kind_tag) == motelet_PeripheralType_METRICS_REPORTER)
    return "this device has no metrics reporters";
  if (!binding) return "the device's Peripherals exceed MOTELET_MAX_PERIPHERALS";
  if (!mtl_copy(binding->name, sizeof binding->name, mtl_bytes(body, motelet_PeripheralEnsureCmd_name_tag)))
    return "the name exceeds MOTELET_NAME_BYTES";
  *subject = mtl_bytes(connector, motelet_Connectivity_target_tag);
  while (peripheral && peripheral->target && !mtl_equals(*subject, peripheral->target)) peripheral++;
  if (!peripheral || !peripheral->target) return "the firmware has no such connector.target";
  binding->peripheral = peripheral;
  binding->revision = (uint32_t)mtl_number(body, motelet_PeripheralEnsureCmd_revision_tag);
  binding->sample_ms = interval(body, motelet_PeripheralEnsureCmd_sample_ms_tag, DEFAULT_SAMPLE_MS);
  binding->report_ms = interval(body, motelet_PeripheralEnsureCmd_report_ms_tag, DEFAULT_REPORT_MS);
  while (!error && mtl_next(&body, motelet_PeripheralEnsureCmd_properties_tag, &spec)) {
    *subject = mtl_bytes(spec, motelet_PeripheralProperty_name_tag);
    error = bind_property(client, binding, *subject, spec);
  }
  return error;
}

void mtl_on_ensure(motelet_client *client, uint64_t sid, span body) {
  span name = mtl_bytes(body, motelet_PeripheralEnsureCmd_name_tag), subject = {NULL, 0};
  struct motelet_binding *binding;
  const char *error;
  if (name.size == 0 || mtl_printable(name).size < name.size ||
      !mtl_are_messages(body, motelet_PeripheralEnsureCmd_connector_tag) ||
      !mtl_are_messages(body, motelet_PeripheralEnsureCmd_properties_tag)) {
    mtl_reply_error(client, sid, motelet_ErrorMsg_Kind_COMMON, NO_SUBJECT, MALFORMED);
    return;
  }
  unbind(client, find_binding(client, name));
  binding = free_binding(client);
  error = bind_peripheral(client, binding, body, &subject);
  if (error) unbind(client, binding);
  else mtl_refresh(client, binding);
  mtl_begin(client, motelet_Msg_Kind_PERIPHERAL_STATUS, sid, 0);
  if (error) {
    /* With no revision, so that the gateway tries again: room may have come free by then. */
    mtl_put_bytes(client, motelet_PeripheralStatusMsg_name_tag, name);
    mtl_put_number(client, motelet_PeripheralStatusMsg_state_tag, motelet_PeripheralStatusMsg_State_ERRORED);
    mtl_put_cause(client, motelet_PeripheralStatusMsg_message_tag, subject, error);
  } else {
    mtl_put_status(client, binding);
  }
  mtl_reply(client, sid);
}

static bool is_named(span body, uint32_t tag, const char *name) {
  span each;
  while (mtl_next(&body, tag, &each))
    if (mtl_equals(each, name)) return true;
  return false;
}

/* Rule 3: a slice for each peripheral, so that the buffer need hold only one. */
static void reply_list(motelet_client *client, uint64_t sid, span body, bool is_delete) {
  uint32_t tag = is_delete ? motelet_PeripheralDeleteCmd_peripheral_names_tag
                           : motelet_PeripheralListCmd_peripheral_names_tag;
  bool is_all = !is_delete && !mtl_bytes(body, tag).bytes;
  uint32_t seq = 0;
  EACH(struct motelet_binding, binding, client->bindings)
    binding->is_named = binding->peripheral && (is_all || is_named(body, tag, binding->name));
  EACH(struct motelet_binding, binding, client->bindings) {
    size_t opened;
    if (!binding->is_named) continue;
    if (!is_delete) mtl_refresh(client, binding);
    mtl_begin(client, motelet_Msg_Kind_PERIPHERAL_STATUS_LIST, sid, seq);
    opened = mtl_open(client, motelet_PeripheralStatusListMsg_peripherals_tag);
    if (is_delete) {
      mtl_put_text(client, motelet_PeripheralStatusMsg_name_tag, binding->name);
      mtl_put_number(client, motelet_PeripheralStatusMsg_state_tag, motelet_PeripheralStatusMsg_State_REMOVED);
      unbind(client, binding);
    } else {
      mtl_put_status(client, binding);
    }
    mtl_close(client, opened);
    if (!mtl_send(client, false)) client->lost_reply = true;
    seq = client->seq;
  }
  /* What has gone so far must not pass for the whole list. */
  if (client->lost_reply) return;
  mtl_begin(client, motelet_Msg_Kind_PERIPHERAL_STATUS_LIST, sid, seq);
  mtl_reply(client, sid);
}

void mtl_on_list(motelet_client *client, uint64_t sid, span body) { reply_list(client, sid, body, false); }

void mtl_on_delete(motelet_client *client, uint64_t sid, span body) { reply_list(client, sid, body, true); }

void mtl_on_operate(motelet_client *client, uint64_t sid, span body) {
  span name = mtl_bytes(body, motelet_PeripheralOperateCmd_peripheral_name_tag);
  span id = mtl_bytes(body, motelet_PeripheralOperateCmd_operation_id_tag);
  span data = mtl_bytes(body, motelet_PeripheralOperateCmd_data_tag);
  struct motelet_binding *binding = find_binding(client, name);
  const motelet_operation *operation = binding ? binding->peripheral->operations : NULL;
  char result[VALUE_ROOM] = {0};
  const char *error;
  while (operation && operation->name && !mtl_equals(id, operation->name)) operation++;
  if (!operation || !operation->name) {
    mtl_reply_error(client, sid, motelet_ErrorMsg_Kind_NOT_FOUND, binding ? id : name,
                    binding ? "the firmware has no such operation" : "no such peripheral");
    return;
  }
  if (!data.bytes) data = mtl_span("");
  error = operation->run(binding->peripheral->context, data.bytes, data.size, result, sizeof result);
  if (!error && result[MOTELET_VALUE_BYTES - 1]) error = "it ran, but its result exceeds MOTELET_VALUE_BYTES";
  if (error) {
    mtl_reply_error(client, sid, motelet_ErrorMsg_Kind_COMMON, mtl_span(operation->name), error);
    return;
  }
  mtl_begin(client, motelet_Msg_Kind_PERIPHERAL_OPERATION_RESULT, sid, 0);
  if (result[0]) mtl_put_text(client, motelet_PeripheralOperationResultMsg_data_tag, result);
  mtl_reply(client, sid);
}
