/* Writes the script for SQLite that `weft export-maps` prints. */
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/map.h"
#include "cli/lttng/map_rows.h"

static void put_sql_text(struct text *out, const char *text)
{
	scoped_text struct text safe = { 0 };
	escape_terminal(&safe, text ? text : "", text ? strlen(text) : 0);
	text_puts(out, text ? "'" : "NULL");
	for (size_t i = 0; i < safe.length; i++)
		text_add(out, safe.data[i] == '\'' ? "''" : safe.data + i,
			 1 + (safe.data[i] == '\''));
	text_puts(out, text ? "'" : "");
}

static const char schema[] =
	"BEGIN;\n"
	"CREATE TABLE channels (id INTEGER PRIMARY KEY, name TEXT, type TEXT);\n"
	"CREATE TABLE groups (id INTEGER PRIMARY KEY, channel_id INTEGER, type TEXT, owner_id "
	"INTEGER, owner_name TEXT, value_type TEXT);\n"
	"CREATE TABLE keys (id INTEGER PRIMARY KEY, channel_id INTEGER, key TEXT);\n"
	"CREATE TABLE entries (group_id INTEGER, key_id INTEGER, part_id INTEGER, value INTEGER, "
	"has_overflow INTEGER);\n"
	"CREATE VIEW vmap AS SELECT c.name AS channel_name, c.type AS channel_type, g.type AS "
	"group_type, owner_id, owner_name,\n"
	"  value_type, part_id, k.key AS key, value, has_overflow FROM entries JOIN groups g ON "
	"g.id = group_id\n"
	"  JOIN keys k ON k.id = key_id JOIN channels c ON c.id = g.channel_id;\n";

/* Returns the id of the group for a value's owner, after adding the group if it is new. */
static size_t put_group(struct text *out, struct map *groups, const struct map_config *map,
			const struct map_value *value)
{
	uint64_t key = (uint64_t)value->map_index << 40 | (uint64_t)value->kind << 32 |
		       value->owner;
	if (map_get(groups, key))
		return (uintptr_t)map_get(groups, key);
	map_put(groups, key, (void *)(groups->count + 1));
	const struct passwd *user = value->kind == OWNER_USER ? getpwuid(value->owner) : NULL;
	scoped_free char *process = value->kind == OWNER_PROCESS ?
					    file_read_system("/proc/%u/comm", value->owner) :
					    NULL;
	if (process)
		process[strcspn(process, "\n")] = '\0';
	text_printf(out, "INSERT INTO groups VALUES (%zu, %zu, '%s', ", groups->count,
		    value->map_index, owner_kind_names[value->kind]);
	text_printf(out,
		    value->kind == OWNER_USER || value->kind == OWNER_PROCESS ? "%u, " : "NULL, ",
		    value->owner);
	put_sql_text(out, user ? user->pw_name : process);
	text_printf(out, ", '%s');\n", map_value_type(map));
	return groups->count;
}

void map_rows_export(struct text *out, const struct map_rows *rows)
{
	const struct session_config *config = rows->config;
	text_puts(out, schema);
	for (size_t i = 0; i < config->map_count; i++) {
		text_printf(out, "INSERT INTO channels VALUES (%zu, ", i);
		put_sql_text(out, config->maps[i].name);
		text_printf(out, ", '%s');\n", domain_names[config->maps[i].domain]);
	}
	struct map groups = { 0 };
	size_t key = 0;
	for (const struct map_row *row = rows->items; row < rows->items + rows->count; row++) {
		if (!key || row[-1].of.map_index != row->of.map_index ||
		    strcmp(row[-1].of.key, row->of.key) != 0) {
			text_printf(out, "INSERT INTO keys VALUES (%zu, %zu, ", ++key,
				    row->of.map_index);
			put_sql_text(out, row->of.key);
			text_puts(out, ");\n");
		}
		size_t group = put_group(out, &groups, &config->maps[row->of.map_index], &row->of);
		text_printf(out, "INSERT INTO entries VALUES (%zu, %zu, %u, %" PRId64 ", %d);\n",
			    group, key, row->of.cpu, row->value, row->has_overflowed);
	}
	map_destroy(&groups, NULL);
	text_puts(out, "COMMIT;\n");
}
