/* Helpers for the fuzz targets that describe the fields of kernel events. */
#pragma once

#include "bpf/generator.h"
#include "fuzz.h"
#include "kernel/attach/kernel_source.h"

/* Generates the code that fetches each field, and loads none of it. */
static inline void generate_fetches(const struct event_site *site)
{
	static struct kernel_memory memory;
	static const struct kernel_offsets offsets;
	static const struct program_config config = { .memory = &memory, .offsets = &offsets };
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, &config);
	for (const struct kernel_event *event = site->events; event < site->events + PHASES;
	     event++)
		for (size_t i = 0; i < event->type.field_count; i++) {
			const struct fetch *fetch = &event->field_fetches[i].fetch;
			for (unsigned j = 0; j < fetch->deref_count; j++) {
				unsigned size = fetch->derefs[j].size;
				require(size == 1 || size == 2 || size == 4 || size == 8);
			}
			emit_fetch(&gen, fetch, gen.done);
		}
}

static inline void event_sites_destroy(struct event_sites *sites)
{
	for (size_t i = 0; i < sites->count; i++) {
		struct event_site *site = &sites->items[i];
		for (int phase = 0; phase < PHASES; phase++)
			kernel_event_destroy(&site->events[phase]);
		free(site->why_untraceable);
		free(site->system);
		free(site->name);
	}
	free(sites->items);
}
