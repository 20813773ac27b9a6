#include "runtime/libweft/register_type.h"

#include <string.h>

/*
 * A pass over the body of a registry entry, which is never built in private memory. Each pass
 * measures and hashes the body. It also copies it to `into`, or compares it with `against`, if set.
 */
struct body_walk {
	char *into;
	const char *against;
	size_t size;
	uint64_t hash;
	bool differs;
};

static void body_walk_add(struct body_walk *walk, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		char byte = ((const char *)bytes)[i];
		if (walk->into)
			walk->into[walk->size + i] = byte;
		if (walk->against && walk->against[walk->size + i] != byte)
			walk->differs = true;
	}
	walk->hash = hash_bytes(walk->hash, bytes, size);
	walk->size += size;
}

static struct body_walk walk_body(struct body_walk walk, const struct weft_event_ *event,
				  const struct declaration *declaration)
{
	body_walk_add(&walk, event->declaration, strlen(event->declaration) + 1);
	const struct weft_label_ *const *lists = event->labels;
	for (unsigned field = 0; field < declaration->field_count; field++) {
		if (declaration->types[field].style != STYLE_ENUM)
			continue;
		const struct weft_label_ *labels = *lists++;
		uint32_t count = 0;
		while (labels[count].label)
			count++;
		body_walk_add(&walk, &count, sizeof(count));
		for (uint32_t i = 0; i < count; i++) {
			body_walk_add(&walk, &labels[i].value, sizeof(labels[i].value));
			body_walk_add(&walk, labels[i].label, strlen(labels[i].label) + 1);
		}
	}
	return walk;
}

uint64_t registry_hash(const struct weft_event_ *event, const struct declaration *declaration)
{
	return walk_body((struct body_walk){ .hash = HASH_START }, event, declaration).hash;
}

/* Reserves room for an entry. Returns the value for its slot, or 0 if the registry is full. */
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

uint32_t registry_add(struct type_registry *registry, const struct weft_event_ *event,
		      const struct declaration *declaration, enum phase phase)
{
	struct body_walk body =
		walk_body((struct body_walk){ .hash = HASH_START + phase }, event, declaration);
	uint32_t reserved = 0;
	for (uint32_t probe = 0; probe < REGISTRY_SLOTS; probe++) {
		uint32_t id = ((uint32_t)(body.hash >> 24) + probe) % REGISTRY_SLOTS;
		if (id < RECORD_FIRST_EVENT)
			continue;
		uint32_t value = atomic_load(&registry->slots[id]);
		if (!value && !reserved) {
			reserved = reserve(registry, body.size);
			if (!reserved)
				return 0;
			struct registry_entry *entry = (void *)(registry->data + reserved - 1);
			*entry = (struct registry_entry){ body.size, phase, body.hash };
			walk_body((struct body_walk){ .into = entry->body }, event, declaration);
		}
		if (!value &&
		    atomic_compare_exchange_strong(&registry->slots[id], &value, reserved))
			return id;

		const struct registry_entry *entry = registry_entry_at(registry, value, body.size);
		if (entry && entry->hash == body.hash && entry->phase == phase &&
		    entry->body_size == body.size &&
		    !walk_body((struct body_walk){ .against = entry->body }, event, declaration)
			     .differs)
			return id;
	}
	return 0;
}
