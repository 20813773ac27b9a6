#include "control/notifyd/trigger_table.h"

#include <stdlib.h>

#include "control/config/trigger_store.h"

struct trigger_entry *trigger_table_find_id(const struct trigger_table *table, uint64_t id)
{
	for (size_t i = 0; i < table->count; i++)
		if (table->entries[i].id == id)
			return &table->entries[i];
	return NULL;
}

struct trigger_entry *trigger_table_find_name(const struct trigger_table *table, const char *name)
{
	for (size_t i = 0; i < table->count; i++)
		if (strcmp(table->entries[i].config.base.name, name) == 0)
			return &table->entries[i];
	return NULL;
}

struct trigger_entry *trigger_table_add(struct trigger_table *table, struct trigger_config *config)
{
	struct trigger_entry *entry = array_push(table->entries, table->count);
	*entry = (struct trigger_entry){ *config, .id = ++table->last_id };
	*config = (struct trigger_config){ 0 };
	return entry;
}

void trigger_table_remove(struct trigger_table *table, struct trigger_entry *entry)
{
	trigger_config_destroy(&entry->config);
	memmove(entry, entry + 1, (table->entries + --table->count - entry) * sizeof(*entry));
}

struct error *trigger_table_store(const struct trigger_table *table)
{
	scoped_text struct text lines = { 0 };
	for (size_t i = 0; i < table->count; i++) {
		trigger_config_to_line(&lines, &table->entries[i].config);
		text_putc(&lines, '\n');
	}
	return trigger_configs_store(&lines);
}

void trigger_table_destroy(struct trigger_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		trigger_config_destroy(&table->entries[i].config);
	free(table->entries);
}
