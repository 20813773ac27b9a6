/* Describes the triggers for `weft list-triggers`. */
#pragma once

#include "control/notifyd/trigger_table.h"

void list_triggers(const struct trigger_table *table, uint64_t lost, struct document *document);
