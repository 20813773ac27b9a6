#include "runtime/agent/placement.h"

#include "runtime/agent/libc.h"
#include "runtime/agent/threads.h"
#include "runtime/shm/raw_syscalls.h"

struct placement {
	struct placement *next;
	size_t size;
	struct session *session;
	const struct table_file *file;
	bool is_released;
	struct action *free_action;    /* the actions come after `windows` */
	struct live_window *windows[]; /* one for each of the file's windows, or NULL */
};

static unsigned watched;
static struct placement *retired;

unsigned placements_watch(void)
{
	return watched;
}

void refusals_add(struct refusals *refusals, uint32_t site, enum patch_refusal refusal)
{
	if (!refusals->count++)
		refusals->first = patch_refusal_detail(site, refusal);
}

bool module_has_session(const struct module *module, const struct session *session)
{
	const struct placement *placement = module->placements;
	while (placement && placement->session != session)
		placement = placement->next;
	return placement;
}

static const struct table_use *uses_of(const struct placement *placement,
				       const struct table_site *site)
{
	return table_at(placement->session->table, site->uses.at);
}

static bool has_all_windows(const struct placement *placement, const struct table_site *site)
{
	for (size_t i = 0; i < site->uses.count; i++)
		if (!placement->windows[uses_of(placement, site)[i].window])
			return false;
	return true;
}

/* Adds `change` to the site's claims on its windows, and to its semaphore. */
static void claim(const struct module *module, const struct placement *placement,
		  const struct table_site *site, int change)
{
	for (size_t i = 0; i < site->uses.count; i++)
		placement->windows[uses_of(placement, site)[i].window]->users += change;
	uint16_t count;
	uint64_t semaphore = module->bias + site->semaphore;
	if (site->semaphore && memory_read(&count, semaphore, sizeof(count)) == sizeof(count) &&
	    (count || change > 0))
		memory_write(semaphore, &(uint16_t){ count + change }, sizeof(count));
}

static void add_action(struct placement *placement, const struct action *wanted)
{
	struct point *point =
		live_window_point(placement->windows[wanted->use.window], wanted->use.point);
	const struct action *_Atomic *link = &point->actions;
	for (const struct action *action; (action = atomic_load(link));) {
		if (atomic_load(&action->session->has_ended)) {
			atomic_store(link, atomic_load(&action->next));
			continue;
		}
		bool is_exit = action->use.role == USE_RETURN || action->use.role == USE_LEAVE;
		if (is_exit && action->use.role == wanted->use.role &&
		    action->session == wanted->session)
			return;
		if (action->use.role > wanted->use.role)
			break;
		link = (const struct action *_Atomic *)&action->next;
	}
	struct action *fresh = placement->free_action++;
	*fresh = *wanted;
	atomic_store(&fresh->next, atomic_load(link));
	atomic_store(link, fresh);
}

static void place_site(const struct module *module, struct placement *placement,
		       const struct table_site *site)
{
	struct session *session = placement->session;
	claim(module, placement, site, 1);
	struct action action = { .session = session,
				 .site = site,
				 .layout = table_at(session->table, site->layout),
				 .function = module->bias + site->address };
	for (size_t i = 0; i < site->uses.count; i++) {
		action.use = uses_of(placement, site)[i];
		if (action.use.role != USE_HOST)
			add_action(placement, &action);
	}
	watched |= site->shows;
	if (site->shows == WATCHES_SYSCALLS)
		threads_note_clones_are_seen();
}

void module_place(struct module *module, struct code_memory *memory, struct session *session,
		  const struct table_file *file, struct refusals *refusals)
{
	const struct table_site *sites = table_at(session->table, file->sites.at);
	size_t size = sizeof(struct placement) + file->windows.count * sizeof(struct live_window *);
	for (size_t i = 0; i < file->sites.count; i++)
		size += sites[i].uses.count * sizeof(struct action);
	struct placement *placement = sys_map(-1, size, PROT_READ | PROT_WRITE);
	enum patch_refusal refusal = REFUSAL_NO_MEMORY;
	if (placement) {
		*placement = (struct placement){
			module->placements, size, session, file,
			.free_action = (struct action *)(placement->windows + file->windows.count)
		};
		module->placements = placement;
		refusal = module_add_windows(module, memory,
					     table_at(session->table, file->windows.at),
					     file->windows.count, placement->windows);
	}
	for (const struct table_site *site = sites; site < sites + file->sites.count; site++) {
		if (placement && has_all_windows(placement, site))
			place_site(module, placement, site);
		else
			refusals_add(refusals, site->number, refusal ? refusal : REFUSAL_CHANGED);
	}
}

void module_release_ended(struct module *module)
{
	for (struct placement *placement = module->placements; placement;
	     placement = placement->next) {
		if (placement->is_released || !atomic_load(&placement->session->has_ended))
			continue;
		placement->is_released = true;
		struct table_array array = placement->file->sites;
		const struct table_site *sites = table_at(placement->session->table, array.at);
		for (const struct table_site *site = sites; site < sites + array.count; site++)
			if (has_all_windows(placement, site))
				claim(module, placement, site, -1);
	}
}

static void unlink_actions(struct point *point, const struct session *session)
{
	const struct action *_Atomic *link = &point->actions;
	for (const struct action *action; (action = atomic_load(link));)
		if (action->session == session)
			atomic_store(link, atomic_load(&action->next));
		else
			link = (const struct action *_Atomic *)&action->next;
}

void module_retire_released(struct module *module)
{
	for (struct placement **link = &module->placements, *placement; (placement = *link);) {
		if (!placement->is_released) {
			link = &placement->next;
			continue;
		}
		for (size_t i = 0; i < placement->file->windows.count; i++) {
			const struct live_window *live = placement->windows[i];
			for (int k = 0; live && k < __builtin_popcount(live->window.points); k++)
				unlink_actions(&live->points[k], placement->session);
		}
		*link = placement->next;
		placement->next = retired;
		retired = placement;
	}
}

static void free_placements(struct placement **list)
{
	while (*list) {
		struct placement *placement = *list;
		*list = placement->next;
		sys_unmap(placement, placement->size);
	}
}

void placements_free_retired(void)
{
	free_placements(&retired);
}

void module_free_placements(struct module *module)
{
	free_placements(&module->placements);
}
