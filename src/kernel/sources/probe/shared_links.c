#include "kernel/sources/probe/shared_links.h"

#include "base/file.h"
#include "base/memory.h"
#include "kernel/attach/kprobe_multi.h"
#include "kernel/attach/registers.h"
#include "kernel/sources/probe/fexit.h"

/*
 * Up to this many probes keep their own links. That is quick enough, and lets fexit follow their
 * returns, which needs no pool for the calls in progress.
 */
enum { FEW_PROBES = 8 };
/* Returns keep their own links if the pool of a shared link would take more kernel memory. */
#define RETURN_POOL_SIZE_MAX (64 * MIB)

/* Adds to `addresses` the functions that ftrace can trace. Its list has one alias of each. */
static void find_traceable(struct kernel_catalog *catalog, struct map *addresses)
{
	scoped_text struct text lines = { 0 };
	if (file_read(catalog->kernel.tracefs_fd, "available_filter_functions", 64 * MIB, &lines))
		return;
	struct string_map names = { 0 };
	for (char *rest = (char *)text_string(&lines); rest;) {
		char *line = strsep(&rest, "\n");
		string_map_put(&names, string_key(strsep(&line, " ")), catalog);
	}
	const struct symbol_table *table = &catalog->kallsyms;
	for (const struct symbol *symbol = table->items; symbol < table->items + table->count;
	     symbol++)
		if (string_map_get(&names, string_key(symbol->name)))
			map_put(addresses, symbol->address, catalog);
	string_map_destroy(&names, NULL);
}

static bool has_fetch_with(const struct probe *probe, const char *text)
{
	for (size_t i = 0; i < probe->fetches.count; i++)
		if (strstr(probe->fetches.items[i], text))
			return true;
	return false;
}

static bool records_kernel_stacks(const struct rules *rules)
{
	for (size_t i = 0; i < rules->count; i++)
		if (rules->items[i].stacks.kinds & STACK_KERNEL)
			return true;
	return false;
}

/*
 * Until Linux 6.14, a shared link follows returns as a kretprobe does, and its program gets all the
 * registers. Later kernels save only a few. At a return they may lack the stack pointer, which
 * identifies the call.
 */
static bool gives_all_registers(const struct running_kernel *kernel)
{
	return kernel_types_offset(&kernel->types, "fprobe.rethook") >= 0;
}

static bool can_share(const struct probe *probe, const struct rules *rules, bool has_all_registers)
{
	if (!probe->is_start || !probe->symbol || function_serves_tracing(probe->symbol->name))
		return false;
	// The instruction pointer is the only register in which the two kinds of link differ.
	if (has_all_registers)
		return !has_fetch_with(probe, "%ip") && !has_fetch_with(probe, "%rip");
	return probe->form == PROBE_HIT && !has_fetch_with(probe, "%") &&
	       !records_kernel_stacks(rules);
}

/* The catalog has yet to set the site's `is_selected`. */
static bool will_probe_kernel(const struct rules *rules, const struct event_site *site)
{
	for (size_t i = 0; i < rules->count && !probe_of(site)->object; i++)
		if (rule_selects_any_phase(&rules->items[i], event_site_type(site)))
			return true;
	return false;
}

void shared_links_choose(struct kernel_catalog *catalog, size_t first_site)
{
	const struct event_sites *sites = &catalog->sites;
	size_t count = 0, return_count = 0;
	for (size_t i = first_site; i < sites->count; i++) {
		if (!will_probe_kernel(catalog->request.rules, &sites->items[i]))
			continue;
		count++;
		return_count += probe_of(&sites->items[i])->form != PROBE_HIT;
	}
	// Only on x86-64 do all kernels find a function's cookie by the address of its start.
	if (count <= FEW_PROBES || !RETURN_ADDRESS_SIZE || !kprobe_multi_is_supported())
		return;

	struct map traceable = { 0 };
	find_traceable(catalog, &traceable);
	bool has_all_registers = gives_all_registers(&catalog->kernel);
	bool shares_returns = kprobe_multi_pool_size(return_count) <= RETURN_POOL_SIZE_MAX;
	for (size_t i = first_site; i < sites->count && traceable.count; i++) {
		struct probe *probe = probe_of(&sites->items[i]);
		if (probe->object)
			continue;
		probe->lacks_ftrace = !map_get(&traceable, probe->address);
		probe->shares_links = !probe->lacks_ftrace &&
				      (shares_returns || probe->form == PROBE_HIT) &&
				      can_share(probe, catalog->request.rules, has_all_registers);
	}
	map_destroy(&traceable, NULL);
}
