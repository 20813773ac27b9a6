/*
 * Translates what a probe fetches, filters and counts into the form that the agent runs. The fields
 * are described once (probe/fields.h), and the kernel's probes compile the same description to
 * eBPF.
 */
#pragma once

#include "base/string_map.h"
#include "kernel/attach/event_site.h"
#include "rule/rule.h"
#include "runtime/shm/probe_table.h"

/* A part of a probe table that is being written. Equal pieces are stored once. */
struct table_part {
	struct text bytes;
	struct string_map known; /* maps the bytes of each shared piece to its offset */
};

void table_part_destroy(struct table_part *part);
/* Appends `size` bytes, aligned to 8, and returns their offset. */
uint32_t table_part_add(struct table_part *part, const void *bytes, size_t size);
/* Does the same, unless the part has these bytes already. The part must not be empty. */
uint32_t table_part_share(struct table_part *part, const void *bytes, size_t size);

/* Returns the site's event that the agent knows by this phase. Its type may have no name. */
const struct kernel_event *site_event_in_table(const struct event_site *site, enum phase phase);

/*
 * Adds the layout of a patched site, and stores its offset in `ret`. It also sets the entry's
 * `exit_always_recorded`.
 */
struct error *layout_build(struct table_part *part, const struct rules *rules,
			   struct event_site *site, uint32_t *ret);
