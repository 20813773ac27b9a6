#include "event/perf_event.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/nearest_name.h"

#define PMU_DIRECTORY "/sys/bus/event_source/devices"

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define CACHE_USE(prefix, cache, use, uses, op)                                                  \
	{ prefix "-" uses, PERF_TYPE_HW_CACHE,                                                   \
	  PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##op << 8 },                      \
	{                                                                                        \
		prefix "-" use "-misses", PERF_TYPE_HW_CACHE,                                    \
			PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##op << 8 | 1 << 16 \
	}
#define CACHE(prefix, cache)                                        \
	CACHE_USE(prefix, cache, "load", "loads", READ),            \
		CACHE_USE(prefix, cache, "store", "stores", WRITE), \
		CACHE_USE(prefix, cache, "prefetch", "prefetches", PREFETCH)

static const struct {
	const char *name;
	uint32_t type;
	uint32_t config;
} generic_events[] = {
	{ "cpu-clock", SOFTWARE(CPU_CLOCK) },
	{ "task-clock", SOFTWARE(TASK_CLOCK) },
	{ "page-faults", SOFTWARE(PAGE_FAULTS) },
	{ "page-fault", SOFTWARE(PAGE_FAULTS) },
	{ "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "context-switches", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cs", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "alignment-faults", SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", SOFTWARE(EMULATION_FAULTS) },
	{ "cycles", HARDWARE(CPU_CYCLES) },
	{ "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "ref-cycles", HARDWARE(REF_CPU_CYCLES) },
	{ "bus-cycles", HARDWARE(BUS_CYCLES) },
	{ "instructions", HARDWARE(INSTRUCTIONS) },
	{ "cache-references", HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", HARDWARE(CACHE_MISSES) },
	{ "branches", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", HARDWARE(BRANCH_MISSES) },
	{ "stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
	CACHE("L1-dcache", L1D),
	CACHE("L1-icache", L1I),
	CACHE("LLC", LL),
	CACHE("dTLB", DTLB),
	CACHE_USE("iTLB", ITLB, "load", "loads", READ),
	CACHE_USE("branch", BPU, "load", "loads", READ),
};

const char *perf_event_spec_name(size_t nth)
{
	return nth < COUNT_OF(generic_events) ? generic_events[nth].name : NULL;
}

char *perf_list_next(char **rest)
{
	char *item = *rest, *end = item;
	for (bool is_inside = false; *end && (is_inside || *end != ','); end++)
		is_inside ^= *end == '/';
	*rest = *end ? end + 1 : NULL;
	*end = '\0';
	return item;
}

/*
 * Stores `value` in the bits that a sysfs `format` such as "config:0-7,32-35" lists. Returns false
 * if the format is unknown, or if the value does not fit.
 */
static bool place_bits(const char *format, uint64_t value, struct perf_event_spec *spec)
{
	size_t word = text_has_prefix(format, "config1:") ? 1 :
		      text_has_prefix(format, "config2:") ? 2 :
							    0;
	if (!word && !text_has_prefix(format, "config:"))
		return false;
	for (char *at = strchr(format, ':'); *at == ':' || *at == ',';) {
		unsigned long bit = strtoul(at + 1, &at, 10),
			      last = *at == '-' ? strtoul(at + 1, &at, 10) : bit;
		for (; bit <= last && bit < 64; bit++, value >>= 1)
			spec->config[word] = (spec->config[word] & ~(UINT64_C(1) << bit)) |
					     (value & 1) << bit;
	}
	return !value;
}

/*
 * Applies a comma-separated list of terms. Each is NAME[=VALUE] for one of the PMU's formats or, if
 * `may_name_event`, the name of one of its events, which expands to further terms.
 */
static struct error *apply_terms(char *terms, bool may_name_event, struct perf_event_spec *spec)
{
	struct error *err = NULL;
	while (terms && !err) {
		char *value = strsep(&terms, ",\n"), *end = "";
		const char *name = strsep(&value, "=");
		scoped_free char *event =
			may_name_event && !value ?
				file_read_system(PMU_DIRECTORY "/%s/events/%s", spec->pmu, name) :
				NULL;
		scoped_free char *format =
			text_has_prefix(name, "config") ?
				xasprintf("%s:0-63", name) :
				file_read_system(PMU_DIRECTORY "/%s/format/%s", spec->pmu, name);
		uint64_t number = value ? strtoull(value, &end, 0) : 1;
		if (event)
			err = apply_terms(event, false, spec);
		else if (*name && !format)
			err = error_usage("'%s' is not one of its events or terms; see %s/%s", name,
					  PMU_DIRECTORY, spec->pmu);
		else if (*name && (*end || !place_bits(format, number, spec)))
			err = error_usage("'%s' needs a number that fits the bits %.*s", name,
					  (int)strcspn(format, "\n"), format);
	}
	return err;
}

static struct error *parse_pmu_event(const char *name, struct perf_event_spec *ret)
{
	scoped_free char *copy = xstrdup(name);
	char *rest = copy;
	snprintf(ret->pmu, sizeof(ret->pmu), "%s", strsep(&rest, "/"));
	char *terms = strsep(&rest, "/");
	if (!rest || *rest)
		return error_usage("write '%s' as PMU/EVENT/ or PMU/TERM=VALUE,.../", name);
	scoped_free char *type = file_read_system(PMU_DIRECTORY "/%s/type", ret->pmu);
	if (!type)
		return error_usage("this machine has no PMU '%s'; " PMU_DIRECTORY
				   " lists those that it has",
				   ret->pmu);
	ret->type = strtoul(type, NULL, 10);
	struct error *err = apply_terms(terms, true, ret);
	return err ? error_context(err, "PMU '%s'", ret->pmu) : NULL;
}

struct error *perf_event_spec_parse(const char *name, struct perf_event_spec *ret)
{
	*ret = (struct perf_event_spec){ .type = PERF_TYPE_RAW };
	if (strchr(name, '/'))
		return parse_pmu_event(name, ret);
	char *end = NULL;
	ret->config[0] =
		*name == 'r' && isxdigit((unsigned char)name[1]) ? strtoull(name + 1, &end, 16) : 0;
	if (end && !*end)
		return NULL;
	struct nearest_name nearest = { .typed = name };
	for (size_t i = 0; i < COUNT_OF(generic_events); i++) {
		*ret = (struct perf_event_spec){ generic_events[i].type,
						 .config = { generic_events[i].config } };
		if (strcmp(name, generic_events[i].name) == 0)
			return NULL;
		nearest_consider(&nearest, generic_events[i].name);
	}
	return nearest_advise(&nearest, error_usage("'%s' is not a perf event", name),
			      "'weft events 'sample:*'' lists them");
}

struct perf_event_attr perf_event_spec_attributes(const struct perf_event_spec *spec)
{
	return (struct perf_event_attr){ .type = spec->type,
					 .size = sizeof(struct perf_event_attr),
					 .config = spec->config[0],
					 .config1 = spec->config[1],
					 .config2 = spec->config[2] };
}

bool perf_event_spec_is_clock(const struct perf_event_spec *spec)
{
	return spec->type == PERF_TYPE_SOFTWARE && spec->config[0] <= PERF_COUNT_SW_TASK_CLOCK;
}

int perf_open(struct perf_event_attr *attributes, pid_t pid, int cpu)
{
	return (int)syscall(SYS_perf_event_open, attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

struct error *perf_open_error(const struct perf_event_spec *spec, const char *name, int code)
{
	if (code == EACCES || code == EPERM)
		return error_new("the kernel does not let this user count '%s'; use sudo, or lower "
				 "kernel.perf_event_paranoid",
				 name);
	if (spec->type != PERF_TYPE_SOFTWARE &&
	    (code == ENOENT || code == EOPNOTSUPP || code == ENODEV))
		return error_new("this machine's hardware has no counter for '%s', as is usual in "
				 "a virtual machine; software events such as cpu-clock and "
				 "page-faults work everywhere",
				 name);
	return error_os(code, "the kernel would not count '%s' with these settings", name);
}
