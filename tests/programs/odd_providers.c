/* Providers that LTTng-UST's macros do not make, beside a good event. */
#include <lttng/tracef.h>
#include <lttng/ust-events.h>

static void probe(void)
{
}

static const struct lttng_ust_type_common dynamic = { lttng_ust_type_dynamic };
static const struct lttng_ust_event_field field = { sizeof(field), "any", .type = &dynamic };
static const struct lttng_ust_event_field *const fields[] = { &field };
static const struct lttng_ust_tracepoint_class class = { sizeof(class), fields, 1, probe,
							 .signature = "" };
static const struct lttng_ust_event_desc event = { sizeof(event), "shapeless", .tp_class = &class };
static const struct lttng_ust_event_desc *const events[] = { &event };
static const struct lttng_ust_probe_desc odd = { sizeof(odd), "odd", events, 1, 3, 0 };
static const struct lttng_ust_probe_desc future = { sizeof(future), "future", NULL, 9, 99, 0 };

int main(void)
{
	struct lttng_ust_registered_probe *first = lttng_ust_probe_register(&odd);
	struct lttng_ust_registered_probe *second = lttng_ust_probe_register(&future);
	lttng_ust_tracef("still here");
	lttng_ust_probe_unregister(first);
	lttng_ust_probe_unregister(second);
	return !first || !second;
}
