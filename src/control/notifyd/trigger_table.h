/* The triggers that the notification daemon holds, in the order in which they were added. */
#pragma once

#include "control/config/trigger_config.h"

struct trigger_entry {
	struct trigger_config config;
	/*
	 * The id is never reused, so that queued work can tell that its trigger has been removed.
	 */
	uint64_t id;
	size_t pending_action_count; /* how many of the trigger's actions are in the action queue */
};

/* A zeroed table is empty. Adding or removing a trigger may move the entries. */
struct trigger_table {
	struct trigger_entry *entries;
	size_t count;
	uint64_t last_id;
};

/* Returns the trigger with this id, or NULL if it has been removed. */
struct trigger_entry *trigger_table_find_id(const struct trigger_table *table, uint64_t id);
/* Returns the trigger with this name, or NULL. */
struct trigger_entry *trigger_table_find_name(const struct trigger_table *table, const char *name);
/* Moves `*config` into the table, and zeroes it. The trigger must have a name. */
struct trigger_entry *trigger_table_add(struct trigger_table *table, struct trigger_config *config);
void trigger_table_remove(struct trigger_table *table, struct trigger_entry *entry);
/* Replaces the user's stored triggers with those in the table. */
struct error *trigger_table_store(const struct trigger_table *table);
void trigger_table_destroy(struct trigger_table *table);
