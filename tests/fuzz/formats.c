/* Fuzzes the reading of tracefs. The input has two parts: the list of events, and one format. */
#include <fcntl.h>

#include "field_fetches.h"

void fuzz(const char *data, size_t size)
{
	static struct kernel_catalog catalog;
	if (!catalog.kernel.tracefs_fd) {
		catalog.kernel.tracefs_fd = open(fuzz_directory(), O_PATH | O_CLOEXEC);
		// Without BTF, typedefs and enums are not looked up.
		succeeds(kernel_types_load(&catalog.kernel.types));
	}
	struct cursor input = cursor_over(data, size);
	fuzz_file("available_events", fuzz_part(&input));
	fuzz_file("events/sched/example/format", input);

	catalog.sites = (struct event_sites){ 0 };
	require(succeeds(tracepoint_source.list(&catalog)));
	for (size_t i = 0; i < catalog.sites.count; i++) {
		struct event_site *site = &catalog.sites.items[i];
		if (strcmp(site->system, "sched") != 0 || strcmp(site->name, "example") != 0)
			continue;
		tracepoint_source.describe(&catalog, site);
		generate_fetches(site);
		if (!site->why_untraceable)
			fuzz_used();
	}
	event_sites_destroy(&catalog.sites);
}
