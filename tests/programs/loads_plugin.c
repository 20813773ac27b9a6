/* Usage: loads_plugin PLUGIN TIMES. With ENDS_SPANS it ends the plugin's spans after unloading it.
 */
#include <dlfcn.h>

#include "common.h"

int main(int argc, char **argv)
{
	check(argc == 3);
	for (long n = 0; n < number(argv[2]); n++) {
		void *plugin = dlopen(argv[1], RTLD_NOW);
		check(plugin);
		void (*tick)(uint64_t, struct weft_span *) = dlsym(plugin, "plugin_tick");
#ifdef ENDS_SPANS
		struct weft_span span;
		tick(n, &span);
#else
		tick(n, NULL);
#endif
		check(dlclose(plugin) == 0 && !dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
		// The kernel now looks at rseq_cs, and kills us if that points into the plugin.
		usleep(1);
#ifdef ENDS_SPANS
		weft_exit(&span);
#endif
	}
	return 0;
}
