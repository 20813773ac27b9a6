#include "probe/saved_call.h"

struct field_fetch probe_keeping(const struct kernel_event *entry, size_t nth, int *ret_at,
				 uint32_t *ret_mark)
{
	struct field_fetch field_fetch = { 0 };
	unsigned fallible = 0;
	*ret_at = sizeof(struct call_frame);
	for (size_t i = 0; i <= nth; i++) {
		*ret_at += i ? (int)field_fetch_room(&field_fetch) : 0;
		field_fetch = entry->field_fetches[i];
		if (field_fetch.storage == HOLD_STRING) {
			field_fetch.storage = HOLD_BRIEF;
			field_fetch.size = KEPT_STRING_SIZE;
		}
		*ret_mark = field_fetch.may_fail ? field_fetch_mark(fallible++) : 0;
	}
	return field_fetch;
}
