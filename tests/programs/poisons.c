/*
 * A library to preload after the agent. It fills with int3 the bytes of each patched window that
 * the patch has left as they were, so that a jump to them, which the plan has missed, crashes.
 *
 * For each loaded file, it reads $SPARE_BYTES/INODE, which is an array of struct spare_bytes.
 */
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

#include "common.h"

struct spare_bytes {
	uint32_t window;
	uint32_t original; /* the window's first two bytes in the file */
	uint32_t start;
	uint32_t size;
};

static long filled;

static int poison_file(struct dl_phdr_info *file, size_t size, void *memory_fd)
{
	(void)size;
	struct stat info;
	char path[4096], traps[32];
	if (stat(*file->dlpi_name ? file->dlpi_name : "/proc/self/exe", &info) < 0)
		return 0;
	snprintf(path, sizeof(path), "%s/%lu", getenv("SPARE_BYTES"), info.st_ino);
	memset(traps, 0xcc, sizeof(traps));
	FILE *list = fopen(path, "re");
	for (struct spare_bytes spare; list && fread(&spare, sizeof(spare), 1, list) == 1;) {
		if (memcmp((void *)(file->dlpi_addr + spare.window), &spare.original, 2) == 0)
			continue;
		check(pwrite(*(int *)memory_fd, traps, spare.size,
			     (off_t)(file->dlpi_addr + spare.start)) == spare.size);
		filled += spare.size;
	}
	return list ? fclose(list) : 0;
}

__attribute__((constructor)) static void poison(void)
{
	int fd = open("/proc/self/mem", O_RDWR);
	dl_iterate_phdr(poison_file, &fd);
	close(fd);
	fprintf(stderr, "filled %ld bytes\n", filled);
}
