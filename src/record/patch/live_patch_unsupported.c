/* live_patch.h for a processor whose code weft does not patch. No caller gets this far on one. */
#include "base/memory.h"
#include "record/patch/live_patch.h"

static struct error *unsupported(void)
{
	return error_new("weft patches code only on x86-64");
}

struct error *live_patcher_create(UNUSED const struct probe_table *table, struct live_patcher **ret)
{
	*ret = NULL;
	return unsupported();
}

void live_patcher_destroy(UNUSED struct live_patcher *patcher)
{
}

struct error *live_patcher_attach(UNUSED struct live_patcher *patcher, UNUSED pid_t pid,
				  UNUSED struct patch_outcome *ret)
{
	return unsupported();
}

struct error *live_patcher_detach(UNUSED struct live_patcher *patcher, UNUSED pid_t pid)
{
	return unsupported();
}

struct error *held_command_create(UNUSED pid_t pid, struct held_command **ret)
{
	*ret = NULL;
	return unsupported();
}

struct error *held_command_patch(UNUSED struct held_command *command,
				 UNUSED struct live_patcher *patcher,
				 UNUSED const struct elf_object *program,
				 UNUSED struct patch_outcome *ret)
{
	return unsupported();
}

void held_command_release(UNUSED struct held_command *command)
{
}
