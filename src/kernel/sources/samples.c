/*
 * The source "sample:", which records samples of a timer or of any perf event. Its selectors are
 * "sample:RATEhz" and "sample:EVENT[:PERIOD|:RATEhz]".
 */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <strings.h>

#include "base/file.h"
#include "bpf/stacks.h"
#include "kernel/attach/kernel_source.h"
#include "kernel/attach/registers.h"

enum { USUAL_RATE = 99, PRECISION_MAX = 3 };

/* The offsets of the members that follow the registers in struct bpf_perf_event_data. */
enum { CONTEXT_PERIOD = 8 * SAVED_REGISTERS, CONTEXT_ADDRESS = CONTEXT_PERIOD + 8 };

/* The `source_data` of a site. Its `system` is the selector, and its `name` the perf event's. */
struct sampler {
	struct perf_event_spec spec;
	struct perf_event_attr event;
};

static struct error *parse_period(const char *text, struct perf_event_attr *event)
{
	char *end;
	event->sample_period = strtoull(text, &end, 10);
	event->freq = strcasecmp(end, "hz") == 0;
	if (*text < '1' || *text > '9' || (*end && !event->freq) ||
	    (int64_t)event->sample_period < 0)
		return error_usage("'%s' is no period, such as 1000, or rate, such as 99hz", text);
	scoped_free char *limit = file_read_system("/proc/sys/kernel/perf_event_max_sample_rate");
	if (event->freq && limit && event->sample_freq > strtoull(limit, NULL, 10))
		return error_usage(
			"the kernel allows at most %lluhz (kernel.perf_event_max_sample_rate)",
			strtoull(limit, NULL, 10));
	return NULL;
}

static struct error *add_sampler(struct event_sites *sites, const char *selector)
{
	for (size_t i = 0; i < sites->count; i++)
		if (sites->items[i].source == &sample_source &&
		    strcmp(sites->items[i].system, selector) == 0)
			return NULL;
	const char *text = selector + strlen(SAMPLE_PREFIX);
	bool is_timer = *text >= '0' && *text <= '9';
	scoped_free char *name = is_timer ? xstrdup("cpu-clock") :
					    xstrndup(text, strcspn(text, ":"));
	const char *period = is_timer ? text : strchr(text, ':') ? strchr(text, ':') + 1 : NULL;
	scoped_free struct sampler *sampler = xcalloc(1, sizeof(*sampler));
	struct error *err = perf_event_spec_parse(name, &sampler->spec);
	struct perf_event_attr *event = &sampler->event;
	*event = perf_event_spec_attributes(&sampler->spec);
	event->freq = event->type != PERF_TYPE_SOFTWARE || perf_event_spec_is_clock(&sampler->spec);
	event->sample_period = event->freq ? USUAL_RATE : 1;
	if (!err && period)
		err = parse_period(period, event);
	if (!err && is_timer && !event->freq)
		err = error_usage("a rate ends in hz, as in sample:99hz");
	if (err)
		return error_context(err, "'%s'", selector);

	// The second selector lacks the period, so that a wildcard, which matches no colon, can
	// name it.
	scoped_free char *selectors = xasprintf("%s\n" SAMPLE_PREFIX "%s\n", selector, name);
	struct event_site *site =
		event_sites_add(sites, &sample_source, PHASE_INSTANT, "sample", selectors);
	site->system = xstrdup(selector);
	site->name = take_ptr(&name);
	site->source_data = take_ptr(&sampler);
	return NULL;
}

static struct error *list(struct kernel_catalog *catalog)
{
	const struct rules *rules = catalog->request.rules;
	struct error *err = NULL;
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
		for (struct substring pattern = { 0 };
		     !err && pattern_next(&rule->names.kernel, &pattern);) {
			scoped_free char *selector = xstrndup(pattern.text, pattern.length);
			if (!text_has_prefix(selector, SAMPLE_PREFIX))
				continue;
			if (!strchr(selector, '*'))
				err = add_sampler(&catalog->sites, selector);
			else if (catalog->request.depth == DEPTH_ADDRESSES)
				err = error_usage("name what to sample, as in sample:99hz or "
						  "sample:page-faults");
			for (size_t i = 0; strchr(selector, '*') && perf_event_spec_name(i) && !err;
			     i++) {
				scoped_free char *each =
					xasprintf(SAMPLE_PREFIX "%s", perf_event_spec_name(i));
				err = add_sampler(&catalog->sites, each);
			}
		}
	}
	return err;
}

/* Sets `event` to the highest precision that the hardware accepts. Returns 0 or an errno. */
static int try_opening(struct perf_event_attr *event)
{
	bool is_software = event->type == PERF_TYPE_SOFTWARE;
	for (unsigned precision = is_software ? 0 : PRECISION_MAX;; precision--) {
		// With a precise event, a program may walk the stack only if the kernel has already
		// walked it for the sample.
		event->precise_ip = precision;
		event->sample_type = PERF_SAMPLE_ADDR |
				     (is_software ? 0 : PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC) |
				     (precision ? PERF_SAMPLE_CALLCHAIN : 0);
		struct perf_event_attr idle = *event;
		idle.disabled = 1;
		scoped_fd int fd = perf_open(&idle, -1, sched_getcpu());
		if (fd >= 0 || !precision)
			return fd >= 0 ? 0 : errno;
	}
}

/*
 * Adds a field from the kernel's struct perf_sample_data, which a program's context does not
 * expose. It adds nothing if this kernel lacks `member`.
 */
static void add_sample_member(const struct running_kernel *kernel, struct kernel_event *event,
			      const char *name, const char *member, struct field_type type)
{
	int32_t data = kernel_types_offset(&kernel->types, "bpf_perf_event_data_kern.data"),
		offset = kernel_types_offset(&kernel->types, member);
	if (data >= 0 && offset >= 0)
		kernel_event_add_number(
			event, name, type,
			(struct fetch){ FROM_BASE,
					.derefs = { { data, 8, ACCESS_KERNEL },
						    { offset, type.size, ACCESS_KERNEL } },
					.deref_count = 2 });
}

static void describe(struct kernel_catalog *catalog, struct event_site *site)
{
	struct sampler *sampler = (struct sampler *)site->source_data;
	bool is_clock = perf_event_spec_is_clock(&sampler->spec);
	sampler->event.exclude_idle = is_clock;
	int code = try_opening(&sampler->event);
	struct error *err = code ? perf_open_error(&sampler->spec, site->name, code) : NULL;
	site->why_untraceable = err ? xstrdup(err->message) : NULL;
	error_destroy(err);

	struct kernel_event *event = site->events;
	kernel_event_add(event, &(struct field){ .name = "ip", .type = TYPE_POINTER },
			 &(struct field_fetch){ fetch_register(REGISTER_IP),
						.is_code_address = true });
	kernel_event_add(event,
			 &(struct field){ "event",
					  { SHAPE_NUMBER, STYLE_ENUM, 1, false },
					  .labels = &(struct enum_label){ .name = site->name },
					  1 },
			 &(struct field_fetch){ .fetch.origin = FROM_CONSTANT });
	kernel_event_add_number(event, "period", (struct field_type)TYPE_U64,
				fetch_register(CONTEXT_PERIOD));
	if (!is_clock)
		kernel_event_add_number(event, "address", (struct field_type)TYPE_POINTER,
					fetch_register(CONTEXT_ADDRESS));
	if (sampler->event.precise_ip || text_has_prefix(sampler->spec.pmu, "ibs_")) {
		add_sample_member(&catalog->kernel, event, "latency", "perf_sample_data.weight",
				  (struct field_type)TYPE_U32);
		add_sample_member(&catalog->kernel, event, "data_source",
				  "perf_sample_data.data_src",
				  (struct field_type){ SHAPE_NUMBER, STYLE_HEX, 8, false });
	}
}

static struct error *attach(struct hooks *hooks, struct event_site *sites, size_t count)
{
	struct error *err = NULL;
	for (struct event_site *site = sites; site < sites + count && !err; site++) {
		if (!site->is_selected || site->why_untraceable)
			continue;
		scoped(generator_destroy) struct generator gen;
		generator_init(&gen, &hooks->config);
		scope_emit_prologue(&hooks->scope, &gen);
		hooks_emit_event(hooks, &gen, site->events);
		err = hooks_add_sample(
			hooks, &gen,
			(struct hook){
				.title = site->system,
				.event = ((const struct sampler *)site->source_data)->event });
	}
	return err;
}

static void release(struct event_site *site)
{
	free((void *)site->source_data);
}

const struct kernel_source sample_source = { SAMPLE_PREFIX, list, describe, attach, release };
