#include "analysis/common/probed_calls.h"

#include "analysis/common/exit_types.h"
#include "base/memory.h"
#include "ctf/read/recordings.h"

bool type_is_call(const struct event_type *type)
{
	return type->selectors && type->field_count > CALL_CALLER_FIELD &&
	       strcmp(type->fields[CALL_CALLER_FIELD].name, "parent_ip") == 0 &&
	       type->fields[CALL_FUNCTION_FIELD].type.style == STYLE_POINTER &&
	       !text_has_prefix(type->selectors, "kernel:");
}

bool type_is_user_probe(const struct event_type *type)
{
	return type->selectors && (text_has_prefix(type->selectors, "uprobe:") ||
				   text_has_prefix(type->selectors, "uretprobe:") ||
				   text_has_prefix(type->selectors, "usdt:"));
}

uint64_t call_key(const struct event *event)
{
	uint64_t began = event->time;
	if (event->type->phase != PHASE_ENTRY)
		began -= event->values[event_type_exit_field_count(event->type) - 1].number;
	// A coarse clock may give two calls the same time, so the addresses are mixed in. The
	// thread is not, since a goroutine may end on another thread.
	const uint64_t parts[] = { event->values[CALL_FUNCTION_FIELD].number,
				   event->values[CALL_CALLER_FIELD].number, event->pid };
	for (size_t i = 0; i < COUNT_OF(parts); i++)
		began = (began ^ began >> 29 ^ parts[i]) * UINT64_C(0x9e3779b97f4a7c15);
	return began;
}

static bool lacks_some_time(const struct reader *reader)
{
	scoped(recordings_destroy) struct recordings recordings;
	recordings_init(&recordings, reader);
	recordings_measure(&recordings);
	return recordings_lack_time(&recordings);
}

void calls_find_unreturned(const struct reader *reader, int64_t begin, int64_t end,
			   struct unreturned_calls *ret)
{
	*ret = (struct unreturned_calls){ 0 };
	struct map *entries = &ret->entries;
	size_t count;
	const struct event_type *const *types = reader_types(reader, &count);
	scoped_free bool *is_awaited = xcalloc(count, sizeof(*is_awaited));
	scoped(exit_types_destroy) struct exit_types exits = { 0 };
	bool any = false;
	for (size_t i = 0; i < count; i++)
		any |= is_awaited[i] = types[i]->phase == PHASE_ENTRY && type_is_call(types[i]) &&
				       exit_types_find(&exits, reader, types[i]);
	if (!any)
		return;

	struct reader *again = reader_reopen(reader);
	size_t count_again;
	reader_types(again, &count_again);
	reader_skip(again, begin);
	bool lacks_events = false;
	for (const struct event *event; count_again == count && (event = reader_next(again)) &&
					(event->wall_time <= end || entries->count);) {
		lacks_events |= entries->count && (!event->type || event->gap);
		if (event->type && is_awaited[event->type_index] && event->wall_time <= end)
			map_put(entries, call_key(event), entries);
		else if (event->type && event->type->phase == PHASE_EXIT &&
			 type_is_call(event->type))
			map_take(entries, call_key(event));
	}
	reader_destroy(again);
	ret->may_have_returned = entries->count && (lacks_events || lacks_some_time(reader));
}
