/*
 * The source of kprobes, uprobes and USDT markers. probe/ finds their places and describes their
 * fields, and methods.h chooses which are patched into the code instead.
 */
#include "base/memory.h"
#include "kernel/attach/registers.h"
#include "kernel/sources/probe/entry_addresses.h"
#include "kernel/sources/probe/methods.h"
#include "kernel/sources/probe/programs.h"
#include "kernel/sources/probe/shared_links.h"
#include "probe/find_prototype.h"
#include "probe/find_sites.h"
#include "runtime/shm/probe_table.h"

static void find_return_trampoline(struct kernel_catalog *catalog)
{
	const struct symbol *symbol =
		symbol_table_find(&catalog->kallsyms, "arch_rethook_trampoline");
	if (symbol)
		catalog->kernel.offsets.rethook_trampoline = symbol->address;
}

static struct error *list(struct kernel_catalog *catalog)
{
	const struct rules *rules = catalog->request.rules;
	size_t first_site = catalog->sites.count;
	struct probe_finder finder = { .catalog = catalog, .source = &probe_source };
	catalog->probe_source = &probe_source;
	struct error *err = NULL;
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
		for (size_t i = 0; i < rule->names.probe_count && !err; i++) {
			const struct probe_spec *spec = &rule->names.probes[i];
			if (spec->target == PROBE_KERNEL &&
			    catalog->request.depth == DEPTH_ADDRESSES)
				err = probes_check_support(false);
			if (!err)
				err = probe_find_sites(&finder, rule, spec);
			if (rule->is_preset)
				error_destroy(take_ptr(&err));
			if (err)
				err = error_context(err, "'%s'", spec->text);
		}
	}
	finder_finish(&finder);
	if (!err && catalog->request.depth == DEPTH_ADDRESSES) {
		find_return_trampoline(catalog);
		shared_links_choose(catalog, first_site);
		probe_methods_choose(catalog, first_site);
	}
	return err;
}

static void describe(struct kernel_catalog *catalog, struct event_site *site)
{
	struct probe *probe = probe_of(site);
	if (site->why_untraceable || catalog->request.depth == DEPTH_NAMES)
		return;
	probe->exit_points.uses_return_probe |= !probe->object;
	// A listing shows the fields that a recording would have by default.
	probe->reads_vectors = probe->is_patched ||
			       (probe->object && MACHINE_CAN_PATCH && !probe->object->go_code.end &&
				catalog->request.depth == DEPTH_FIELDS);
	probe_find_prototype(catalog, site);

	struct entry_addresses addresses = probe_entry_addresses(probe);
	if (probe->is_patched)
		addresses =
			(struct entry_addresses){ fetch_register(offsetof(struct hit, function)),
						  fetch_register(offsetof(struct hit, caller)) };
	struct error *err = probe_describe_fields(catalog, site, &addresses);
	if (err)
		site->why_untraceable = probe_describe_failure(probe, err->message);
	else
		probe_warn_of_untyped_result(catalog, site);
	// A mistake that would affect every function is an error even under a wildcard.
	site->is_named |= err && err->usage;
	error_destroy(err);
}

const struct kernel_source probe_source = { NULL, list, describe, probes_attach,
					    probe_site_release };
