#include "base/random.h"

#include <sys/random.h>
#include <unistd.h>

#include "base/units.h"

void random_fill(void *bytes, size_t size)
{
	// Never wait for entropy, which an embedded system may lack early in its boot.
	if (getrandom(bytes, size, GRND_NONBLOCK) == (ssize_t)size)
		return;
	uint64_t state = clock_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40;
	for (size_t i = 0; i < size; i++) {
		state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
		((unsigned char *)bytes)[i] = state >> 56;
	}
}
