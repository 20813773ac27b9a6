#include "probe/saved_call.h"

struct field_fetch saved_call_field(const struct kernel_event *entry, size_t nth, int *ret_at,
				    uint32_t *ret_unread_bit)
{
	struct field_fetch saved = { 0 };
	unsigned fallible = 0;
	*ret_at = sizeof(struct saved_call);
	for (size_t i = 0; i <= nth; i++) {
		*ret_at += i ? (int)field_fetch_slot_size(&saved) : 0;
		saved = entry->field_fetches[i];
		if (saved.storage == STORE_STRING) {
			saved.storage = STORE_SHORT_STRING;
			saved.size = SAVED_STRING_SIZE;
		}
		*ret_unread_bit = saved.may_fail ? field_unread_bit(fallible++) : 0;
	}
	return saved;
}
