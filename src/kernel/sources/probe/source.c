/*
 * The source of kprobes, uprobes and USDT markers. probe/ finds their places and describes their
 * fields. This file adds what depends on the kernel's way of probing: where a trap is safe, and how
 * returns are followed.
 */
#include "base/memory.h"
#include "kernel/attach/uprobe_safety.h"
#include "kernel/sources/probe/entry_addresses.h"
#include "kernel/sources/probe/programs.h"
#include "kernel/sources/probe/shared_links.h"
#include "probe/find_prototype.h"
#include "probe/find_sites.h"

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
	}
	return err;
}

/*
 * Chooses the instructions that get a uprobe: the entry, the back edges and, unless a uretprobe is
 * safe, the returns. Returns why the place cannot be probed, or NULL.
 */
static const char *plan_uprobes(struct kernel_catalog *catalog, struct probe *probe)
{
	struct code_reader *reader = catalog_code_reader(catalog, probe->object);
	if (probe->is_start)
		probe->probe_address = code_entry_probe_address(reader, probe->address);
	const char *reason = code_check_probe_address(
		reader, probe->probe_address, probe->is_start || probe->target == PROBE_USDT);
	if (!reason && code_is_call(reader, probe->probe_address) && !uprobes_on_calls_are_safe())
		reason = "the instruction there is a call, and on this kernel a probe on a call "
			 "kills a process that has a shadow stack";
	if (!reason && probe->is_start)
		code_find_back_edges(reader, probe->address, probe->probe_address,
				     &probe->back_edges);
	if (reason || probe->form == PROBE_HIT)
		return reason;
	// The function that one of the C library's resolvers chooses is the library's own code.
	probe->exit_points.uses_return_probe =
		((probe->is_resolver && code_is_self_contained(reader, probe->symbol->name)) ||
		 code_allows_uretprobe(reader, probe->address)) &&
		uretprobes_are_safe();
	return probe->exit_points.uses_return_probe ?
		       NULL :
		       code_find_exit_points(reader, probe->address, &probe->exit_points);
}

/* Returns `reason` as a new string, which says which copy is meant if the name has several. */
static char *describe_failure(const struct probe *probe, const char *reason)
{
	if (!probe->is_one_of_several && !probe_is_inlined(probe))
		return xstrdup(reason);
	scoped_free char *holder = probe->symbol ? symbol_plain_name(probe->symbol) : xstrdup("?");
	return xasprintf(probe_is_inlined(probe) ? "its inlined copy in '%s' is left out: %s" :
						   "its copy '%s' is left out: %s",
			 holder, reason);
}

static void describe(struct kernel_catalog *catalog, struct event_site *site)
{
	struct probe *probe = probe_of(site);
	if (site->why_untraceable || catalog->request.depth == DEPTH_NAMES)
		return;
	probe->exit_points.uses_return_probe = !probe->object;
	const char *reason = probe->object && catalog->request.depth == DEPTH_ADDRESSES ?
				     plan_uprobes(catalog, probe) :
				     NULL;
	probe_find_prototype(catalog, site);

	struct entry_addresses addresses = probe_entry_addresses(probe);
	struct error *err = reason ? NULL : probe_describe_fields(catalog, site, &addresses);
	if (reason || err)
		site->why_untraceable = describe_failure(probe, reason ? reason : err->message);
	else
		probe_warn_of_untyped_result(catalog, site);
	// A mistake that would affect every function is an error even under a wildcard.
	site->is_named |= err && err->usage;
	error_destroy(err);
}

const struct kernel_source probe_source = { NULL, list, describe, probes_attach,
					    probe_site_release };
