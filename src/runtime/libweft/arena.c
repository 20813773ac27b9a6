#include "runtime/libweft/arena.h"

#include <string.h>

#include "runtime/shm/layout.h"
#include "runtime/shm/raw_syscalls.h"

enum { CHUNK_SIZE = 65536, LINE = 64 };

struct chunk {
	_Atomic size_t used;
	_Alignas(LINE) char data[CHUNK_SIZE - LINE];
};

/* The first chunk is enough for most programs, which then allocate without a system call. */
static struct chunk first;
static struct chunk *_Atomic current = &first;

void *arena_allocate(size_t size)
{
	size = align_up(size, LINE);
	if (size > sizeof(first.data) / 4)
		return sys_map(-1, size, PROT_READ | PROT_WRITE);
	for (struct chunk *chunk = atomic_load(&current);;) {
		size_t offset = add_relaxed(&chunk->used, size);
		if (offset + size <= sizeof(chunk->data))
			return chunk->data + offset;

		struct chunk *fresh = sys_map(-1, CHUNK_SIZE, PROT_READ | PROT_WRITE);
		if (!fresh)
			return NULL;
		if (atomic_compare_exchange_strong(&current, &chunk, fresh))
			chunk = fresh;
		else
			sys_unmap(fresh, CHUNK_SIZE);
	}
}

const char *arena_copy_text(const char *text)
{
	char *copy = arena_allocate(strlen(text) + 1);
	if (copy)
		str_append(copy, text);
	return copy;
}
