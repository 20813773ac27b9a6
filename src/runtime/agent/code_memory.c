#include "runtime/agent/code_memory.h"

#include <string.h>
#include <sys/param.h>

#include "runtime/agent/libc.h"
#include "runtime/libweft/register_type.h"
#include "runtime/libweft/scratch.h"
#include "runtime/shm/raw_syscalls.h"

enum { PAGE = 4096, COPY_SIZE = 8 * PAGE };

#define JUMP_REACH ((UINT64_C(1) << 31) - PAGE)
/* A null pointer with an offset must go on faulting. */
#define LOWEST_ADDRESS (UINT64_C(16) << 20)

bool code_memory_open(struct code_memory *memory)
{
	*memory = (struct code_memory){ .copy = scratch_take() };
	memory->fd = memory->copy ? sys_open(AT_FDCWD, "/proc/thread-self/mem", O_RDWR, 0) : -1;
	return memory->copy;
}

void code_memory_close(struct code_memory *memory)
{
	sys_close(&memory->fd);
	if (memory->copy)
		scratch_return(memory->copy);
}

bool code_memory_equals(struct code_memory *memory, uint64_t address, const uint8_t *expected,
			size_t size)
{
	if (address < memory->copy_address ||
	    address + size > memory->copy_address + memory->copy_size) {
		// The copy begins a little earlier, since an island can lie before its window.
		memory->copy_address = address - MIN(address % PAGE, 256);
		memory->copy_size = memory_read(memory->copy, memory->copy_address, COPY_SIZE);
	}
	return address + size <= memory->copy_address + memory->copy_size &&
	       same_bytes(memory->copy + (address - memory->copy_address), expected, size);
}

/* Maps memory at `hint` if that is free, and otherwise anywhere. Keeps it only if it is in reach.
 */
static uint64_t try_near(uint64_t hint, uint64_t low, uint64_t high, size_t size)
{
	long result = syscall(SYS_mmap, hint, size, (long)(PROT_READ | PROT_EXEC),
			      (long)(MAP_PRIVATE | MAP_ANONYMOUS), -1L, 0L);
	if (result == -1)
		return 0;
	uint64_t address = result;
	if (MAX(high, address + size) - MIN(low, address) < JUMP_REACH)
		return address;
	sys_unmap((void *)address, size);
	return 0;
}

uint64_t code_memory_map_near(uint64_t low, uint64_t high, size_t size)
{
	// The kernel's own choice is near the libraries. A program has room below it, unless it is
	// linked for a low address. Above it, the memory stays as far as it can from the heap.
	uint64_t address = try_near(0, low, high, size);
	size = align_up(size, PAGE);
	low &= -(uint64_t)PAGE;
	uint64_t step = MAX(size, 16 * (size_t)PAGE);
	for (uint64_t distance = step; !address && distance < JUMP_REACH;
	     distance += distance / 4 + step)
		if (distance + LOWEST_ADDRESS < low)
			address = try_near((low - distance) & -(uint64_t)PAGE, low, high, size);
	for (uint64_t distance = step + PAGE; !address && distance < JUMP_REACH;
	     distance += distance / 4 + step)
		address =
			try_near((low + JUMP_REACH - distance) & -(uint64_t)PAGE, low, high, size);
	return address;
}

/* The pages stay executable meanwhile, so a policy that forbids this cannot leave them unusable. */
static bool write_unprotected(uint64_t address, const void *bytes, size_t size)
{
	uint64_t start = address & -(uint64_t)PAGE, length = address + size - start;
	if (syscall(SYS_mprotect, start, length, (long)(PROT_READ | PROT_WRITE | PROT_EXEC)) < 0)
		return false;
	memcpy((void *)address, bytes, size);
	syscall(SYS_mprotect, start, length, (long)(PROT_READ | PROT_EXEC));
	return true;
}

bool code_memory_fill(const struct code_memory *memory, uint64_t address, const void *bytes,
		      size_t size)
{
	return syscall(SYS_pwrite64, memory->fd, bytes, size, address) == (long)size ||
	       write_unprotected(address, bytes, size);
}

bool code_memory_write(struct code_memory *memory, const struct code_write *writes, size_t count)
{
	memory->copy_size = 0;
	size_t done = code_writes_apply(memory->fd, writes, count, (uint8_t *)memory->copy);
	while (done < count &&
	       write_unprotected(writes[done].address, writes[done].bytes, writes[done].size))
		done++;
	return done == count;
}
