#include "runtime/libweft/current_cpu.h"

uint32_t current_cpu(const struct attachment *attachment)
{
	return current_cpu_inline(attachment);
}
