/* What the device says about itself. */
#include "node.pb.h"
#include "parts.h"

static void put_health(motelet_client *client, uint32_t tag, unsigned problem) {
  mtl_put_number(client, tag,
                 client->problems & problem ? motelet_NodeConditions_Health_UNHEALTHY
                                            : motelet_NodeConditions_Health_HEALTHY);
}

static void put_conditions(motelet_client *client) {
  size_t opened = mtl_open(client, motelet_NodeStatusMsg_conditions_tag);
  put_health(client, motelet_NodeConditions_ready_tag, MOTELET_NOT_READY);
  put_health(client, motelet_NodeConditions_memory_tag, MOTELET_MEMORY_PRESSURE);
  put_health(client, motelet_NodeConditions_disk_tag, MOTELET_DISK_PRESSURE);
  put_health(client, motelet_NodeConditions_pid_tag, MOTELET_PID_PRESSURE);
  put_health(client, motelet_NodeConditions_network_tag, MOTELET_NETWORK_UNAVAILABLE);
  mtl_close(client, opened);
}

static void put_ext_info(motelet_client *client) {
  for (const motelet_ext_info *entry = client->config->ext_info; entry && entry->key; entry++) {
    size_t opened = mtl_open(client, motelet_NodeStatusMsg_ext_info_tag);
    mtl_put_text(client, motelet_NodeExtInfo_target_key_tag, entry->key);
    mtl_put_text(client, motelet_NodeExtInfo_value_tag, entry->value);
    mtl_put_number(client, motelet_NodeExtInfo_target_tag,
                   entry->is_label ? motelet_NodeExtInfo_Target_LABEL : motelet_NodeExtInfo_Target_ANNOTATION);
    mtl_close(client, opened);
  }
}

static void put_description(motelet_client *client) {
  const motelet_config *config = client->config;
  size_t opened = mtl_open(client, motelet_NodeStatusMsg_system_info_tag);
  mtl_put_text(client, motelet_NodeSystemInfo_os_tag, config->os);
  mtl_put_text(client, motelet_NodeSystemInfo_os_image_tag, config->os_image);
  mtl_put_text(client, motelet_NodeSystemInfo_arch_tag, config->arch);
  mtl_put_text(client, motelet_NodeSystemInfo_kernel_version_tag, config->kernel_version);
  mtl_put_text(client, motelet_NodeSystemInfo_boot_id_tag, config->boot_id);
  mtl_put_text(client, motelet_NodeSystemInfo_machine_id_tag, config->machine_id);
  mtl_close(client, opened);

  opened = mtl_open(client, motelet_NodeStatusMsg_capacity_tag);
  mtl_put_number(client, motelet_NodeResources_cpu_count_tag, config->cpu_count);
  mtl_put_number(client, motelet_NodeResources_memory_bytes_tag, config->memory_bytes);
  mtl_put_number(client, motelet_NodeResources_storage_bytes_tag, config->storage_bytes);
  mtl_close(client, opened);

  opened = mtl_open(client, motelet_NodeStatusMsg_agent_tag);
  mtl_put_text(client, motelet_AgentInfo_name_tag, "motelet-c");
  mtl_put_text(client, motelet_AgentInfo_version_tag, "1");
  mtl_put_text(client, motelet_AgentInfo_capabilities_tag, "kill");
  mtl_put_text(client, motelet_AgentInfo_capabilities_tag, "ping");
  mtl_put_text(client, motelet_AgentInfo_allow_tag, "host");
  mtl_put_text(client, motelet_AgentInfo_allow_tag, "peripherals");
  mtl_put_number(client, motelet_AgentInfo_max_packet_bytes_tag, config->max_packet_bytes);
  mtl_close(client, opened);

  mtl_put_number(client, motelet_NodeStatusMsg_wake_interval_seconds_tag, config->wake_interval_seconds);
}

void mtl_on_node_info(motelet_client *client, uint64_t sid, span body) {
  mtl_begin(client, motelet_Msg_Kind_NODE_STATUS, sid, 0);
  put_conditions(client);
  if (mtl_number(body, motelet_NodeInfoGetCmd_kind_tag) == motelet_NodeInfoGetCmd_Kind_ALL) {
    put_description(client);
    put_ext_info(client);
    client->is_online = true;
    client->has_node_news = false;
  }
  mtl_reply(client, sid);
}

static bool send_news(motelet_client *client, bool has_ext_info) {
  mtl_begin(client, motelet_Msg_Kind_NODE_STATUS, 0, 0);
  put_conditions(client);
  if (has_ext_info) put_ext_info(client);
  return mtl_send(client, true);
}

void mtl_poll_node(motelet_client *client) {
  if (!client->is_online || !client->has_node_news) return;
  client->has_node_news = false;
  /* Ext info that has outgrown the buffer must not hold back the conditions. */
  if (send_news(client, true) || (client->has_overflowed && send_news(client, false))) return;
  client->has_node_news = true;
}

void motelet_update(motelet_client *client, unsigned problems) {
  client->problems = problems;
  client->has_node_news = true;
}
