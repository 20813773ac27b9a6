/*
 * Does all that a user can to their own part of the run folder, while a child emits events, until
 * its input ends. Usage: vandal SEED DEEDS TARGET, where DEEDS has letters of those below and
 * TARGET is a folder for its links to lead to. It prints how many it did.
 */
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common.h"

WEFT_ENUM_TYPE(sides, WEFT_LABEL("left", 0), WEFT_LABEL("right", 1));
WEFT_EVENT(test, tick, WEFT_U64(n));
WEFT_EVENT(test, mess, WEFT_I32(n), WEFT_STRING(text), WEFT_ARRAY(U16, some),
	   WEFT_ENUM(sides, side), WEFT_F64(real));
WEFT_SPAN(test, work, WEFT_U32(n));

static const char *target;
static sigjmp_buf escape;

static void on_bus_error(int signal_number)
{
	siglongjmp(escape, signal_number);
}

static _Noreturn void emit(void)
{
	signal(SIGBUS, SIG_DFL);
	alarm(1);
	for (int n = 0; n < 300; n++) {
		weft_scope(test, work, n);
		weft_trace(test, tick, n);
		weft_trace(test, mess, n, "text", (uint16_t[8]){ 0 }, n % 8, n % 3, n);
	}
	_exit(0);
}

static uint64_t spoil(uint64_t word)
{
	uint64_t wild = (uint64_t)random() << 33 ^ (uint64_t)random() << 11 ^ random();
	const uint64_t choices[] = { wild,	 word ^ 1UL << wild % 64, word + wild % 4096,
				     UINT64_MAX, word - wild % 64,	  INT64_MAX,
				     0 };
	return choices[random() % 7];
}

/* Mostly where there is something, since most of a file is zeros that nobody reads. */
static void scribble(int fd, size_t size)
{
	uint64_t *words = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (words == MAP_FAILED)
		return;
	if (!sigsetjmp(escape, 1)) {
		size_t count = size / sizeof(*words);
		long rarity = 1L << random() % 12;
		for (size_t i = 0; i < count; i++)
			if (words[i] ? random() % rarity == 0 : i < 512 && random() % 512 == 0)
				words[i] = spoil(words[i]);
	}
	munmap(words, size);
}

static void replace(int folder_fd, const char *name, off_t size)
{
	char path[4096];
	snprintf(path, sizeof(path), "%s/%s", target, random() % 2 ? "board" : "absent");
	if (unlinkat(folder_fd, name, 0) < 0)
		unlinkat(folder_fd, name, AT_REMOVEDIR);
	long kind = random() % 5;
	int fd = kind ? -1 : openat(folder_fd, name, O_RDWR | O_CREAT, 0600);
	(void)!(kind == 0 ? ftruncate(fd, size) :
		kind == 1 ? symlinkat(path, folder_fd, name) :
		kind == 2 ? mkfifoat(folder_fd, name, 0600) :
		kind == 3 ? mkdirat(folder_fd, name, 0700) :
			    linkat(AT_FDCWD, path, folder_fd, name, 0));
	close(fd);
}

/* Its own folder, for a moment, and one that a user who has yet to come would use. */
static void plant_folders(const char *own)
{
	(void)!symlink(target, "weft-61003");
	if (rename(own, "aside") < 0)
		return;
	(void)!symlink(target, own);
	usleep(random() % 20000);
	unlink(own);
	rename("aside", own);
}

static void do_deed(char deed, int folder_fd, const char *name, const char *own)
{
	int fd = openat(folder_fd, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
	struct stat info = { .st_size = 1 << 22 };
	fstat(fd, &info);
	if (deed == 's')
		scribble(fd, info.st_size);
	if (deed == 't' && !ftruncate(fd, random() % (info.st_size + 1)) && random() % 4)
		(void)!ftruncate(fd, info.st_size);
	if (deed == 'h')
		fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  random() % (info.st_size + 1), random() % (info.st_size + 1));
	if (deed == 'r')
		replace(folder_fd, name, info.st_size);
	if (deed == 'f')
		plant_folders(own);
	// Locks, and a lease, which would hold up an open() for 45 seconds. They are kept.
	if (deed == 'l' && fd >= 0 && fd < 500 && !flock(fd, LOCK_EX | LOCK_NB))
		fcntl(dup(fd), F_SETLEASE, F_WRLCK);
	close(fd);
}

int main(int argc, char **argv)
{
	check(argc == 4 && chdir(getenv("WEFT_RUNDIR") ?: "") == 0);
	srandom(number(argv[1]));
	target = argv[3];
	signal(SIGBUS, on_bus_error);
	signal(SIGIO, SIG_IGN);
	char own[32];
	snprintf(own, sizeof(own), "weft-%u", getuid());
	long done = 0;
	for (; poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 2) == 0;) {
		pid_t child = fork();
		if (!child)
			emit();
		if (!done)
			waitpid(child, NULL, 0);
		DIR *folder = opendir(own);
		for (struct dirent *entry; folder && (entry = readdir(folder));)
			if (entry->d_name[0] != '.' && random() % 2 && ++done)
				do_deed(argv[2][random() % strlen(argv[2])], dirfd(folder),
					entry->d_name, own);
		if (folder)
			closedir(folder);
		waitpid(child, NULL, 0);
	}
	printf("%ld\n", done);
	return 0;
}
