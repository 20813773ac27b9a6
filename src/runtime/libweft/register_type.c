#include "runtime/libweft/register_type.h"

#include <string.h>

/* Follows an entry's body without building it: to measure it, to copy it or to compare it. */
struct pen {
	char *into;
	const char *against;
	size_t size;
	uint64_t hash;
	bool differs;
};

static void pen_put(struct pen *pen, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		char byte = ((const char *)bytes)[i];
		if (pen->into)
			pen->into[pen->size + i] = byte;
		if (pen->against && pen->against[pen->size + i] != byte)
			pen->differs = true;
	}
	pen->hash = hash_bytes(pen->hash, bytes, size);
	pen->size += size;
}

static struct pen pen_trace(struct pen pen, const struct weft_event_ *event,
			    const struct declaration *declaration)
{
	pen_put(&pen, event->declaration, strlen(event->declaration) + 1);
	const struct weft_label_ *const *lists = event->labels;
	for (unsigned field = 0; field < declaration->field_count; field++) {
		if (declaration->types[field].style != STYLE_ENUM)
			continue;
		const struct weft_label_ *labels = *lists++;
		uint32_t count = 0;
		while (labels[count].label)
			count++;
		pen_put(&pen, &count, sizeof(count));
		for (uint32_t i = 0; i < count; i++) {
			pen_put(&pen, &labels[i].value, sizeof(labels[i].value));
			pen_put(&pen, labels[i].label, strlen(labels[i].label) + 1);
		}
	}
	return pen;
}

uint64_t registry_hash(const struct weft_event_ *event, const struct declaration *declaration)
{
	return pen_trace((struct pen){ .hash = HASH_START }, event, declaration).hash;
}

/* Room for an entry, as the value that a slot would have, or 0. */
static uint32_t reserve(struct type_registry *registry, size_t body_size)
{
	uint64_t size = align_up(sizeof(struct registry_entry) + body_size, 8);
	uint64_t used = load_relaxed(&registry->used);
	do
		if (used > REGISTRY_DATA_SIZE || used % 8 || size > REGISTRY_DATA_SIZE - used)
			return 0;
	while (!atomic_compare_exchange_weak(&registry->used, &used, used + size));
	return used + 1;
}

uint32_t registry_enter(struct type_registry *registry, const struct weft_event_ *event,
			const struct declaration *declaration, enum phase phase)
{
	struct pen body = pen_trace((struct pen){ .hash = HASH_START + phase }, event, declaration);
	uint32_t own = 0;
	for (uint32_t probe = 0; probe < REGISTRY_SLOTS; probe++) {
		uint32_t id = ((uint32_t)(body.hash >> 24) + probe) % REGISTRY_SLOTS;
		if (id < RECORD_FIRST_EVENT)
			continue;
		uint32_t value = atomic_load(&registry->slots[id]);
		if (!value && !own) {
			own = reserve(registry, body.size);
			if (!own)
				return 0;
			struct registry_entry *entry = (void *)(registry->data + own - 1);
			*entry = (struct registry_entry){ body.size, phase, body.hash };
			pen_trace((struct pen){ .into = entry->body }, event, declaration);
		}
		if (!value && atomic_compare_exchange_strong(&registry->slots[id], &value, own))
			return id;

		const struct registry_entry *entry = registry_entry_at(registry, value, body.size);
		if (entry && entry->hash == body.hash && entry->phase == phase &&
		    entry->body_size == body.size &&
		    !pen_trace((struct pen){ .against = entry->body }, event, declaration).differs)
			return id;
	}
	return 0;
}
