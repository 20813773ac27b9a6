/* Fails to load a library, and then runs each that is named. -DPLUGIN=NAME builds one of those. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#ifdef PLUGIN

static __attribute__((noinline)) void PLUGIN(void)
{
}

void enter(void);

void enter(void)
{
	PLUGIN();
}

#else

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

int main(int argc, char **argv)
{
	if (dlopen("libmissing.so", RTLD_NOW) || pthread_mutex_lock(&lock) || !dlerror())
		return 1;
	for (int i = 1; i < argc; i++) {
		void *plugin = dlopen(argv[i], RTLD_NOW);
		if (!plugin)
			return 1;
		((void (*)(void))dlsym(plugin, "enter"))();
		dlclose(plugin);
	}
	return 0;
}

#endif
