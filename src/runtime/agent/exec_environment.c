#include "runtime/agent/exec_environment.h"

#include <limits.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>

#include "runtime/agent/libc.h"
#include "runtime/agent/own_status.h"
#include "runtime/libweft/scratch.h"
#include "runtime/shm/probe_table.h"
#include "runtime/shm/raw_syscalls.h"

enum { VARIABLES_MAX = 65536, NAME_SIZE_MAX = 16, FILTER_COUNT_MAX = 99 };

/* The start of a value of LD_PRELOAD, which is where weft puts its libraries. */
struct hidden_preload {
	uint64_t address;
	size_t length;
	char original[PATH_MAX], blanked[PATH_MAX], current[PATH_MAX];
};

_Static_assert(sizeof(struct hidden_preload) <= SCRATCH_SIZE, "it is kept in a scratch buffer");

static char agent_path[PATH_MAX];

void exec_environment_init(const char *preloaded)
{
	const char *name = preloaded ? strstr(preloaded, "/" AGENT_LIBRARY) : NULL, *start = name;
	if (!name)
		return;
	while (start > preloaded && !strchr(" :", start[-1]))
		start--;
	size_t length = name - start + strlen("/" AGENT_LIBRARY);
	for (size_t i = 0; i < length && length < sizeof(agent_path); i++)
		agent_path[i] = start[i];
}

/* Returns the address of the next value whose variable begins with `prefix`, or 0. */
static uint64_t find_value(uint64_t environment, size_t *index, const char *prefix)
{
	size_t length = strlen(prefix);
	uint64_t variable;
	while (*index < VARIABLES_MAX &&
	       memory_read(&variable, environment + 8 * (*index)++, 8) == 8 && variable) {
		char start[NAME_SIZE_MAX];
		if (memory_read(start, variable, length) == length &&
		    strncmp(start, prefix, length) == 0)
			return variable + length;
	}
	return 0;
}

void exec_environment_count_filters(uint64_t environment)
{
	struct own_status status;
	if (!own_status_read(&status) || status.seccomp_filters > FILTER_COUNT_MAX)
		return;
	const char digits[FILTER_DIGITS] = { (char)('0' + status.seccomp_filters / 10),
					     (char)('0' + status.seccomp_filters % 10) };
	size_t index = 0;
	for (uint64_t value;
	     (value = find_value(environment, &index, PROBE_TABLES_VARIABLE "="));) {
		char old[FILTER_DIGITS] = { 0 };
		memory_read(old, value, sizeof(old));
		if (strnlen(old, sizeof(old)) == sizeof(old))
			memory_write(value, digits, sizeof(digits));
	}
}

static bool keeps_capability(long capability)
{
	return syscall(SYS_prctl, (long)PR_CAP_AMBIENT, (long)PR_CAP_AMBIENT_IS_SET, capability, 0L,
		       0L) > 0;
}

static bool is_agent_unreadable(void)
{
	if (!*agent_path)
		return false;
	// Unlike open(), this goes without capabilities, of which an exec keeps only a few.
	int result = sys_result(syscall(SYS_faccessat, (long)AT_FDCWD, agent_path, (long)R_OK));
	if (result == -EACCES)
		return !keeps_capability(CAP_DAC_READ_SEARCH) &&
		       !keeps_capability(CAP_DAC_OVERRIDE);
	return result == -ENOENT || result == -ENOTDIR;
}

/* Overwrites the agent and --preload's libraries with spaces. Nested recorders repeat them. */
static void blank_own_libraries(char *list)
{
	size_t common = strlen(agent_path) - strlen(AGENT_LIBRARY) + strlen("libweft-");
	bool is_own = false;
	for (char *at = list, previous = ':'; *at; at++) {
		if (strchr(" :", previous))
			is_own = strncmp(at, agent_path, common) == 0;
		previous = *at;
		*at = is_own ? ' ' : *at;
	}
}

void exec_environment_hide_agent(struct thread_row *row, uint64_t environment)
{
	uint64_t address =
		is_agent_unreadable() ? find_value(environment, &(size_t){ 0 }, "LD_PRELOAD=") : 0;
	struct hidden_preload *preload = address ? (void *)scratch_take() : NULL;
	if (!preload)
		return;
	preload->address = address;
	preload->original[memory_read(preload->original, address, PATH_MAX - 1)] = '\0';
	preload->length = str_append(preload->blanked, preload->original) - preload->blanked;
	blank_own_libraries(preload->blanked);
	if (strcmp(preload->blanked, preload->original) != 0 &&
	    memory_write(address, preload->blanked, preload->length))
		preload = atomic_exchange(&row->hidden_preload, preload);
	if (preload)
		scratch_return((char *)preload);
}

void exec_environment_restore(struct thread_row *row)
{
	struct hidden_preload *preload = atomic_exchange(&row->hidden_preload, NULL);
	if (!preload)
		return;
	// An exec through syscall() fails unseen, so the memory may have been reused since.
	if (memory_read(preload->current, preload->address, preload->length) == preload->length &&
	    strncmp(preload->current, preload->blanked, preload->length) == 0)
		memory_write(preload->address, preload->original, preload->length);
	scratch_return((char *)preload);
}
