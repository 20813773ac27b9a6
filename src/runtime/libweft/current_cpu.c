#include "runtime/libweft/current_cpu.h"

_Atomic ptrdiff_t rseq_offset;

uint32_t current_cpu(void)
{
	return current_cpu_inline();
}
