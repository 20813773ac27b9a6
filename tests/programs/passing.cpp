#define TRACEPOINT_CREATE_PROBES
#define TRACEPOINT_DEFINE
#include "provider_of_passing.h"

int main()
{
	// The larger is unmapped as soon as it is freed.
	for (size_t size : { 40, 40 << 20 })
		tracepoint(passing, values, 0x04030201, std::string(size, 'z'));
}
