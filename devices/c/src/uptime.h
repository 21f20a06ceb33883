/* The clock by which commands expire. It needs no true time: the gateway learns it from replies. */
#ifndef MOTELET_UPTIME_H
#define MOTELET_UPTIME_H

#include "motelet.h"

void mtl_tick(motelet_client *client, uint32_t now_ms);
/* 0 until the first poll. */
uint64_t mtl_uptime(const motelet_client *client);
/* An expiry of 0 is none. */
bool mtl_has_expired(const motelet_client *client, uint64_t expires_at_ms);

#endif
