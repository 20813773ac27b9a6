#include "kernel/count_reader.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

/* How many keys one system call reads. It must exceed the keys in any bucket of a hash map. */
enum { BATCH_KEYS = 512 };

/* The state of one pass over the maps. */
struct counts_reading {
	const struct tracer *tracer;
	struct count_visitor *visitor;
	struct expr_result (*results)[COUNT_FORMULAS]; /* the types of the formulas, by type id */
	int cpu_count;
	char *values; /* room for BATCH_KEYS values, each with a copy for each CPU */
};

static void describe_keys(const struct count_tables *tables, const struct count_key_head *head,
			  struct count_sample *sample)
{
	const char *at = (const char *)(head + 1);
	for (unsigned i = 0; i < tables->counting->key_count; at += tables->key_sizes[i++]) {
		struct count_key *key = &sample->keys[i];
		*key = (struct count_key){ !(head->unread_bits >> i & 1),
					   count_key_field(sample->type, &sample->results[i]),
					   .value.data = at };
		if (sample->results[i].form == EXPR_RESULT_VARLEN)
			key->value.count = strnlen(at, tables->key_sizes[i]);
		else
			memcpy(&key->value.number, at, sizeof(key->value.number));
	}
}

static void visit_cpus(const struct counts_reading *reading, const struct count_key_head *head,
		       const char *values, bool is_bin)
{
	const struct count_tables *tables = &reading->tracer->counts;
	struct count_sample sample = { &reading->tracer->hooks.events[head->type]->type,
				       reading->results[head->type],
				       !(head->unread_bits & COUNT_HAS_NO_KEYS),
				       .bin = is_bin ? head->bin : -1 };
	if (sample.has_keys)
		describe_keys(tables, head, &sample);
	size_t size = is_bin ? sizeof(uint64_t) : tables->cell_size;
	for (sample.cpu = 0; sample.cpu < (uint32_t)reading->cpu_count; sample.cpu++) {
		memcpy(&sample.cell, values + sample.cpu * size, size);
		if (sample.cell.count)
			reading->visitor->visit(reading->visitor, &sample);
	}
}

static struct error *read_hash(const struct counts_reading *reading, int fd, bool is_bins)
{
	const struct count_tables *tables = &reading->tracer->counts;
	size_t value_size = reading->cpu_count * (is_bins ? sizeof(uint64_t) : tables->cell_size);
	scoped_free char *keys = xcalloc(BATCH_KEYS, tables->key_size);
	uint32_t bucket = 0;
	for (bool has_more = fd >= 0; has_more && !reading->visitor->is_finished;) {
		uint32_t count = BATCH_KEYS;
		has_more = !bpf_map_lookup_batch(fd, &bucket, &bucket, keys, reading->values,
						 &count, NULL);
		// The last batch comes with ENOENT.
		if (!has_more && errno != ENOENT)
			return error_os(errno, "cannot read all the kernel's counts");
		for (size_t i = 0; i < count; i++)
			visit_cpus(reading, (const void *)(keys + i * tables->key_size),
				   reading->values + i * value_size, is_bins);
	}
	return NULL;
}

void sites_visit_named(const struct event_sites *sites, const struct rules *rules,
		       struct count_visitor *visitor)
{
	for (const struct event_site *site = sites->items; site < sites->items + sites->count;
	     site++) {
		for (int phase = PHASE_INSTANT;
		     phase <= PHASE_EXIT && site->is_selected && site->is_named; phase++) {
			const struct event_type *type = &site->events[phase].type;
			if (type->name && !text_has_prefix(type->name, "compat_") &&
			    rules_select_type(rules, type))
				visitor->visit(visitor,
					       &(struct count_sample){
						       type,
						       (struct expr_result[COUNT_FORMULAS]){
							       { .form = EXPR_RESULT_NONE } },
						       .bin = -1 });
		}
	}
}

struct error *tracer_read_counts(const struct tracer *tracer, struct count_visitor *visitor)
{
	const struct count_tables *tables = &tracer->counts;
	int cpu_count = libbpf_num_possible_cpus();
	if (cpu_count < 0)
		cpu_count = (int)tracer->options.geometry.cpu_count;
	struct counts_reading reading = {
		tracer, visitor, xcalloc(tracer->hooks.event_count, sizeof(*reading.results)),
		cpu_count, xcalloc((size_t)BATCH_KEYS * cpu_count, tables->cell_size)
	};
	for (uint32_t type = 1; type < tracer->hooks.event_count; type++) {
		count_spec_results(tables->counting, &tracer->hooks.events[type]->type,
				   reading.results[type]);
		if (bpf_map_lookup_elem(tables->types_fd, &type, reading.values) == 0)
			visit_cpus(&reading, &(struct count_key_head){ type, 0, COUNT_HAS_NO_KEYS },
				   reading.values, false);
	}
	struct error *err = read_hash(&reading, tables->rows_fd, false);
	if (!err)
		err = read_hash(&reading, tables->bins_fd, true);
	sites_visit_named(&tracer->options.catalog->sites, tracer->options.rules, visitor);
	free(reading.results);
	free(reading.values);
	return err;
}
