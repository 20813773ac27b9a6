/* For the targets that describe the kernel's events. */
#pragma once

#include "bpf/generator.h"
#include "fuzz.h"
#include "kernel/attach/event_site.h"

/* Generates the code that fetches each field, and loads none of it. */
static inline void generate_fetches(const struct point *point)
{
	static struct kernel_memory memory;
	static const struct members members;
	static const struct environment environment = { .memory = &memory, .members = &members };
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, &environment);
	for (const struct kernel_event *event = point->events; event < point->events + HALVES;
	     event++)
		for (size_t i = 0; i < event->type.field_count; i++) {
			const struct fetch *fetch = &event->readings[i].fetch;
			for (unsigned j = 0; j < fetch->hop_count; j++) {
				unsigned size = fetch->hops[j].size;
				require(size == 1 || size == 2 || size == 4 || size == 8);
			}
			emit_fetch(&gen, fetch, gen.done);
		}
}

static inline void points_destroy(struct points *points)
{
	for (size_t i = 0; i < points->count; i++) {
		struct point *point = &points->items[i];
		for (int half = 0; half < HALVES; half++)
			kernel_event_destroy(&point->events[half]);
		free(point->refusal);
		free(point->system);
		free(point->name);
	}
	free(points->items);
}
