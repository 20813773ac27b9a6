#include "binary/jit_symbols.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/map.h"
#include "base/path.h"
#include "base/units.h"
#include "binary/elf_object.h"

void jit_symbols_read(int root_fd, uint32_t pid, const uid_t owners[2], struct symbol_table *ret)
{
	*ret = (struct symbol_table){ 0 };
	// Anyone can write to /tmp, so neither symbolic nor hard links are accepted.
	scoped_fd int directory_fd = open_in_root(root_fd, "/tmp");
	scoped_free char *name = xasprintf("perf-%u.map", pid);
	scoped_fd int fd = openat(directory_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat info;
	if (fstat(fd, &info) < 0 || info.st_nlink != 1 ||
	    (info.st_uid != 0 && info.st_uid != owners[0] && info.st_uid != owners[1]) ||
	    file_read_handle(fd, 256 * MIB, &ret->string_data))
		return;

	struct map indexes = { 0 };
	for (char *rest = (char *)text_string(&ret->string_data); rest;) {
		char *line = strsep(&rest, "\n");
		uint64_t address = strtoull(line, &line, 16), size = strtoull(line, &line, 16);
		if (!size || *line != ' ')
			continue;
		// Later code replaces what was at its address.
		size_t index = (uintptr_t)map_get(&indexes, address);
		struct symbol *symbol = index ? &ret->items[index - 1] :
						array_push(ret->items, ret->count);
		*symbol = (struct symbol){ line + 1, NULL, address, .size = size };
		map_put(&indexes, address, (void *)(symbol - ret->items + 1));
	}
	map_destroy(&indexes, NULL);
	symbol_table_sort(ret);
}
