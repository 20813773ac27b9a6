/*
 * Fuzzes the fetches of probes. The input's first line has a digit for the kind of probe, and then
 * a marker's arguments. Each further line is a fetch.
 */
#include <fcntl.h>

#include "binary/dwarf_prototypes.h"
#include "field_fetches.h"
#include "kernel/sources/probe/entry_addresses.h"
#include "probe/print_definition.h"

struct sample {
	struct sample *next;
	const char *name;
	char tag[6];
	short list[3];
	signed low : 3;
	unsigned long high : 40;
	struct {
		enum phase phase;
		double real;
	} inner;
};

struct sample *probed(struct sample *sample, int count, const char *text);

/* The fetches are for this function, in this program. */
__attribute__((noinline, used)) struct sample *probed(struct sample *sample, int count,
						      const char *text)
{
	sample->name = text + count;
	return sample->next;
}

static struct probe find_probed(void)
{
	static struct elf_objects objects;
	static struct probe probe;
	if (!probe.object) {
		require(succeeds(objects_add(&objects, open("/proc/self/exe", O_PATH | O_CLOEXEC),
					     "/fetches", -1, &probe.object)));
		require((probe.symbol = symbol_table_find(&probe.object->symbols, "probed")));
		probe.probe_address = probe.address = probe.symbol->address;
		// A build without debug information has no members to name.
		dwarf_function_prototype(probe.object, probe.address, &probe.prototype);
	}
	return probe;
}

void fuzz(const char *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	scoped_free char *kind = fuzz_line(&input);
	if (!kind || *kind < '0' || *kind > '6')
		return;
	struct probe probe = find_probed();
	struct kernel_catalog catalog = { .kallsyms = probe.object->symbols };
	probe.target = (*kind - '0') / 3;
	probe.form = (*kind - '0') % 3;
	probe.object = probe.target == PROBE_KERNEL ? NULL : probe.object;
	probe.is_start = probe.target != PROBE_USDT;
	probe.marker_arguments = kind + 1;
	probe.has_default_fields = kind[1];
	for (char *line; (line = fuzz_line(&input)); free(line))
		strings_add(&probe.fetches, line);

	bool is_pair = probe.form == PROBE_PAIR;
	struct event_site *site = event_sites_add(&catalog.sites, &probe_source,
						  is_pair ? PHASE_ENTRY : PHASE_INSTANT,
						  is_pair ? "probed_entry" : "probed",
						  "kprobe:probed\n");
	site->source_data = &probe;
	struct entry_addresses addresses = probe_entry_addresses(&probe);
	if (succeeds(probe_describe_fields(&catalog, site, &addresses))) {
		scoped_text struct text definitions = { 0 };
		probe_print_definitions(&definitions, site);
		generate_fetches(site);
		fuzz_used();
	}
	event_sites_destroy(&catalog.sites);
	strings_destroy(&probe.fetches);
}
