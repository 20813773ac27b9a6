#include "probe/patch_sites.h"

#include <stdlib.h>

#include "base/memory.h"
#include "binary/program_kind.h"
#include "patch/plan_cache.h"

/* Returns why the agent will not get into the processes that run this file, or NULL. */
static const char *check_file(const struct kernel_catalog *catalog, const struct elf_object *object)
{
	if (object->go_code.end)
		return "it is in a Go program, whose small stacks have no room for a patch's calls";
	// A process that is attached to is checked for itself.
	if (!catalog->request.command)
		return NULL;
	if (file_raises_privileges(object->fd))
		return "its program is set-uid or has capabilities, so nothing can be preloaded "
		       "into it";
	if (elf_is_static_program(object->elf) &&
	    !object_is_program(object, catalog->request.command))
		return "its program is static, and weft can get into such a program only if it is "
		       "the COMMAND itself";
	return NULL;
}

/* V8 maps or copies this code to a second address, where a patch would be missing or go astray. */
static const char *check_function(const struct probe *probe)
{
	return probe->symbol && text_has_prefix(probe->symbol->name, "Builtins_") ?
		       "it is a built-in function of V8, which runs those from a copy" :
		       NULL;
}

static bool has_own_window(const struct probe *probe)
{
	return !probe->is_start && probe->target != PROBE_USDT;
}

const struct file_plan *catalog_file_plan(struct kernel_catalog *catalog, struct elf_object *object)
{
	struct file_plan *file = map_get(&catalog->plans, (uintptr_t)object);
	if (file)
		return file;
	map_put(&catalog->plans, (uintptr_t)object, file = xcalloc(1, sizeof(*file)));
	file->object = object;
	struct number_list extras = { 0 };
	for (size_t i = 0; i < catalog->sites.count; i++) {
		const struct event_site *site = &catalog->sites.items[i];
		if (site->source == catalog->probe_source && probe_of(site)->object == object &&
		    has_own_window(probe_of(site)))
			*array_push(extras.items, extras.count) = probe_of(site)->address;
	}
	if (!(file->refusal = check_file(catalog, object)))
		file->refusal = patch_plan_load(&file->plan, object, &extras);
	free(extras.items);
	return file;
}

void probe_give_up_patching(struct probe *probe, const char *reason)
{
	free(take_ptr(&probe->points.items));
	free(take_ptr(&probe->exit_points.items));
	probe->points.count = probe->exit_points.count = 0;
	probe->is_patched = false;
	probe->why_unpatched = reason;
}

void probe_try_patching(struct kernel_catalog *catalog, struct probe *probe)
{
	const struct file_plan *file = catalog_file_plan(catalog, probe->object);
	enum probe_need need = probe->form != PROBE_HIT ? NEEDS_RETURNS :
			       probe->is_start		? NEEDS_CALLS :
							  NEEDS_INSTRUCTION;
	const char *reason = file->refusal ? file->refusal : check_function(probe);
	if (!reason)
		reason = patch_plan_find_probe(&file->plan, probe->address, need, &probe->points);
	probe->is_patched = true;
	if (reason)
		probe_give_up_patching(probe, reason);
	// The fields need to know only whether some exit is a jump, where the result is unknown.
	for (size_t i = 0; i < probe->points.count && !probe->exit_points.count; i++)
		if (probe->points.items[i]->kind == POINT_LEAVE)
			*array_push(probe->exit_points.items, probe->exit_points.count) =
				(struct exit_point){ probe->points.items[i]->address, true };
}

static bool window_has_any(const struct elf_object *object, const struct code_window *window,
			   const struct map *traps)
{
	for (unsigned i = 0; i < window->count; i++)
		if (map_get(traps, code_key(object, window_address_of(window, i))))
			return true;
	return false;
}

bool probe_patches_any(struct kernel_catalog *catalog, const struct probe *probe,
		       const struct map *traps)
{
	const struct patch_plan *plan = &catalog_file_plan(catalog, probe->object)->plan;
	for (size_t i = 0; i < probe->points.count; i++) {
		const struct code_window *window =
			patch_plan_window(plan, probe->points.items[i]->window);
		if (window_has_any(probe->object, window, traps) ||
		    (window->host &&
		     window_has_any(probe->object, patch_plan_window(plan, window->host), traps)))
			return true;
	}
	return false;
}
