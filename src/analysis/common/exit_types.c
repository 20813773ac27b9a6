#include "analysis/common/exit_types.h"

const struct event_type *exit_types_find(struct exit_types *exits, const struct reader *reader,
					 const struct event_type *entry)
{
	size_t count;
	const struct event_type *const *types = reader_types(reader, &count);
	// A trace in memory gains types while it is read.
	for (; exits->type_count < count; exits->type_count++) {
		const struct event_type *type = types[exits->type_count];
		if (type->phase < PHASE_EXIT)
			continue;
		struct string_map_entry *known =
			string_map_enter(&exits->by_name, string_key(type->name));
		known->value = known->value ? known->value : (void *)type;
	}
	scoped_free char *name = event_type_phase_name(entry, PHASE_EXIT);
	return string_map_get(&exits->by_name, string_key(name));
}

void exit_types_destroy(struct exit_types *exits)
{
	string_map_destroy(&exits->by_name, NULL);
}
