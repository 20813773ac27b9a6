/* The wrapper of dlclose() that each --preload library has. */
#include "compat/preload.h"

/*
 * Rescans the loaded files, since the next library may be loaded at the same address, and must not
 * be taken for this one.
 */
exported int dlclose(void *handle)
{
	__typeof__(dlclose) *next_dlclose;
	int result = find_next(dlclose)(handle);
	weft_compat_survey();
	return result;
}
