#include "kernel/count_reader.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <sys/param.h>

struct field_fetch_of_counts {
	const struct tracer *tracer;
	struct count_visitor *visitor;
	struct expr_result (*results)[COUNT_FORMULAS]; /* by type */
	int cpu_count;
	char *values;
};

static void describe_keys(const struct count_tables *tables, const struct count_key_head *head,
			  struct count_sample *sample)
{
	const char *at = (const char *)(head + 1);
	for (unsigned i = 0; i < tables->counting->key_count; at += tables->key_rooms[i++]) {
		struct count_key *key = &sample->keys[i];
		*key = (struct count_key){ !(head->marks >> i & 1),
					   count_key_field(sample->type, &sample->results[i]),
					   .value.data = at };
		if (sample->results[i].form == EXPR_GIVES_SEQUENCE)
			key->value.count = strnlen(at, tables->key_rooms[i]);
		else
			memcpy(&key->value.number, at, sizeof(key->value.number));
	}
}

static void visit_cpus(const struct field_fetch_of_counts *field_fetch,
		       const struct count_key_head *head, bool is_bin)
{
	const struct count_tables *tables = &field_fetch->tracer->counts;
	struct count_sample sample = { &field_fetch->tracer->hooks.events[head->type]->type,
				       field_fetch->results[head->type],
				       !(head->marks & COUNT_HAS_NO_KEYS),
				       .bin = is_bin ? head->bin : -1 };
	if (sample.has_keys)
		describe_keys(tables, head, &sample);
	size_t size = is_bin ? sizeof(uint64_t) : tables->cell_size;
	for (sample.cpu = 0; sample.cpu < (uint32_t)field_fetch->cpu_count; sample.cpu++) {
		memcpy(&sample.cell, field_fetch->values + sample.cpu * size, size);
		if (sample.cell.count)
			field_fetch->visitor->visit(field_fetch->visitor, &sample);
	}
}

static void read_hash(const struct field_fetch_of_counts *field_fetch, int fd, bool is_bins)
{
	scoped_free struct count_key_head *key = xcalloc(field_fetch->tracer->counts.key_size, 1);
	for (bool is_first = true;
	     fd >= 0 && bpf_map_get_next_key(fd, is_first ? NULL : key, key) == 0; is_first = false)
		if (bpf_map_lookup_elem(fd, key, field_fetch->values) == 0)
			visit_cpus(field_fetch, key, is_bins);
}

static void visit_named(const struct tracer *tracer, struct count_visitor *visitor)
{
	const struct event_sites *sites = &tracer->options.catalog->sites;
	for (const struct event_site *site = sites->items; site < sites->items + sites->count;
	     site++) {
		for (int phase = PHASE_INSTANT;
		     phase <= PHASE_EXIT && site->is_selected && site->is_named; phase++) {
			const struct event_type *type = &site->events[phase].type;
			if (type->name && !text_has_prefix(type->name, "compat_") &&
			    rules_select_type(tracer->options.rules, type))
				visitor->visit(visitor,
					       &(struct count_sample){
						       type,
						       (struct expr_result[COUNT_FORMULAS]){
							       { .form = EXPR_GIVES_NOTHING } },
						       .bin = -1 });
		}
	}
}

void tracer_read_counts(const struct tracer *tracer, struct count_visitor *visitor)
{
	const struct count_tables *tables = &tracer->counts;
	int cpu_count = MAX(libbpf_num_possible_cpus(), (int)tracer->options.geometry.cpu_count);
	struct field_fetch_of_counts field_fetch = {
		tracer, visitor, xcalloc(tracer->hooks.event_count, sizeof(*field_fetch.results)),
		cpu_count, xcalloc(cpu_count, tables->cell_size)
	};
	for (uint32_t type = 1; type < tracer->hooks.event_count; type++) {
		counting_results(tables->counting, &tracer->hooks.events[type]->type,
				 field_fetch.results[type]);
		if (bpf_map_lookup_elem(tables->types_fd, &type, field_fetch.values) == 0)
			visit_cpus(&field_fetch,
				   &(struct count_key_head){ type, 0, COUNT_HAS_NO_KEYS }, false);
	}
	read_hash(&field_fetch, tables->rows_fd, false);
	read_hash(&field_fetch, tables->bins_fd, true);
	visit_named(tracer, visitor);
	free(field_fetch.results);
	free(field_fetch.values);
}
