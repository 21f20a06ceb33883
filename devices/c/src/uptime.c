#include "uptime.h"

void mtl_tick(motelet_client *client, uint32_t now_ms) {
  client->uptime_ms += client->uptime_ms ? (uint32_t)(now_ms - client->now_ms) : 1;
  client->now_ms = now_ms;
}

uint64_t mtl_uptime(const motelet_client *client) {
  const motelet_config *config = client->config;
  if (!config->now_ms || !client->uptime_ms) return client->uptime_ms;
  return client->uptime_ms + (uint32_t)(config->now_ms(config->context) - client->now_ms);
}

bool mtl_has_expired(const motelet_client *client, uint64_t expires_at_ms) {
  return expires_at_ms && mtl_uptime(client) > expires_at_ms;
}
