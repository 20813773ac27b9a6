#include "runtime/shm/code_writes.h"

#include <sys/param.h>

#include "runtime/shm/raw_syscalls.h"

enum { PAGE = 4096 };

size_t code_writes_apply(int memory_fd, const struct code_write *writes, size_t count,
			 uint8_t page[PAGE])
{
	// Consecutive writes to one page become a single one, which cannot be interrupted.
	for (size_t first = 0, end; first < count; first = end) {
		uint64_t low = UINT64_MAX, high = 0;
		for (end = first;
		     end < count && writes[end].address / PAGE == writes[first].address / PAGE;
		     end++) {
			low = MIN(low, writes[end].address);
			high = MAX(high, writes[end].address + writes[end].size);
		}
		long size = (long)(high - low);
		if (end > first + 1 && syscall(SYS_pread64, memory_fd, page, size, low) != size)
			return first;
		for (const struct code_write *write = writes + first; write < writes + end; write++)
			for (size_t i = 0; i < write->size; i++)
				page[write->address - low + i] = write->bytes[i];
		if (syscall(SYS_pwrite64, memory_fd, page, size, low) != size)
			return first;
	}
	return count;
}
