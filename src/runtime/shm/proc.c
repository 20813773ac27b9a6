#include "runtime/shm/proc.h"

#include "runtime/shm/raw_syscalls.h"

#define INITIAL_TIME_NAMESPACE 0xEFFFFFFA

struct path {
	char text[64];
};

static struct path proc_path(uint32_t pid, const char *name, const char *more)
{
	struct path path;
	char *at = str_append(path.text, "/proc/");
	at = pid ? str_append_number(at, pid, 10) : str_append(at, "self");
	str_append(str_append(str_append(at, "/"), name), more);
	return path;
}

/* Reads the start of /proc/PID/`name` as a string. Returns its length, or a negative errno. */
static int proc_read(uint32_t pid, const char *name, char *into, size_t size)
{
	scoped_sys_fd int fd = sys_open(AT_FDCWD, proc_path(pid, name, "").text, O_RDONLY, 0);
	int length = fd < 0 ? fd : sys_read(fd, into, size - 1);
	into[length > 0 ? length : 0] = '\0';
	return length;
}

/* Reads the next space-separated field as a number. A field without digits reads as 0. */
static int64_t number_take(const char **at)
{
	while (**at == ' ' || **at == '\n')
		++*at;
	bool negative = **at == '-';
	uint64_t number = 0;
	for (; **at && **at != ' ' && **at != '\n'; ++*at)
		if (**at >= '0' && **at <= '9')
			number = number * 10 + (**at - '0');
	return (int64_t)(negative ? -number : number);
}

bool proc_stat_read(uint32_t pid, struct proc_stat *ret)
{
	enum { FLAG_KERNEL_THREAD = 0x200000 };
	char line[448];
	int length = proc_read(pid, "stat", line, sizeof(line));
	// The process's name may hold any character, but no later field has a bracket.
	while (length > 0 && line[length - 1] != ')')
		length--;
	if (length <= 0 || !line[length] || !line[length + 1])
		return false;

	const char *at = line;
	ret->pid = (uint32_t)number_take(&at);
	at = line + length;
	char state = at[1];
	for (int field = 3; field <= 22; field++) {
		int64_t number = number_take(&at);
		if (field == 4)
			ret->parent = (uint32_t)number;
		else if (field == 9)
			ret->is_kernel_thread = number & FLAG_KERNEL_THREAD;
		else if (field == 20)
			ret->ended = (state == 'Z' || state == 'X') && number <= 1;
		else if (field == 22)
			ret->start = number;
	}
	return true;
}

uint32_t proc_namespace(uint32_t pid, const char *kind)
{
	struct stat info;
	return sys_stat(AT_FDCWD, proc_path(pid, "ns/", kind).text, &info) < 0 ? 0 : info.st_ino;
}

uint32_t proc_thread_namespace(const char *kind)
{
	char path[40];
	str_append(str_append(path, "/proc/thread-self/ns/"), kind);
	struct stat info;
	return sys_stat(AT_FDCWD, path, &info) < 0 ? 0 : info.st_ino;
}

bool proc_in_cgroup(const char *line, uint32_t length)
{
	scoped_sys_fd int fd = sys_open(AT_FDCWD, "/proc/self/cgroup", O_RDONLY, 0);
	uint32_t matched = 0;
	bool differs = false;
	char chunk[256];
	for (int count; length && fd >= 0 && (count = sys_read(fd, chunk, sizeof(chunk))) > 0;) {
		for (int i = 0; i < count; i++) {
			char c = chunk[i];
			if (!differs && matched == length)
				return c == '\n' || c == '/' || line[length - 1] == '/';
			differs = c != '\n' && (differs || c != line[matched]);
			matched = c == '\n' || differs ? 0 : matched + 1;
		}
	}
	return false;
}

void proc_time_offsets(struct time_offsets *offsets)
{
	uint32_t own = proc_namespace(0, "time");
	if (own == INITIAL_TIME_NAMESPACE)
		*offsets = (struct time_offsets){ 0, 0 };
	// The file shows the namespace of future children, which unshare() may have made another.
	char text[128];
	if (!own || own == INITIAL_TIME_NAMESPACE ||
	    own != proc_namespace(0, "time_for_children") ||
	    proc_read(0, "timens_offsets", text, sizeof(text)) <= 0)
		return;

	int64_t numbers[6]; /* a clock's name, seconds and nanoseconds, twice */
	const char *at = text;
	for (int i = 0; i < 6; i++)
		numbers[i] = number_take(&at);
	offsets->monotonic = numbers[1] * 1000000000 + numbers[2];
	offsets->boottime = numbers[4] * 1000000000 + numbers[5];
}
