#include <weft.h>

WEFT_EVENT(plugin, tick, WEFT_U64(n));
WEFT_EVENT(plugin, stage, WEFT_STRING(name));
WEFT_SPAN(plugin, work);

void plugin_tick(uint64_t n, struct weft_span *span);

__attribute__((constructor)) static void load(void)
{
	weft_trace(plugin, stage, "load");
}

__attribute__((destructor)) static void unload(void)
{
	weft_trace(plugin, stage, "unload");
}

void plugin_tick(uint64_t n, struct weft_span *span)
{
	weft_trace(plugin, tick, n);
	if (span)
		*span = weft_enter(plugin, work);
}
