#include "record/patch/table_builder.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "binary/program_kind.h"
#include "probe/patch_sites.h"
#include "record/common/probe_types.h"
#include "record/patch/layout_builder.h"

#define LOADER_HOOK "_dl_debug_state"

struct table_builder {
	struct kernel_catalog *catalog;
	struct table_part agent;       /* what the agent needs */
	struct table_part types;       /* what comes after that; offsets count from its own start */
	struct site_types *site_types; /* by the sites' numbers */
	size_t site_count;
};

/* One file's sites. Until finish_file(), a use's `window` is an index in the plan. */
struct file_builder {
	const struct patch_plan *plan;
	struct table_site *sites; /* their `uses` count from the start of the array below */
	size_t site_count;
	struct table_use *uses;
	size_t use_count;
};

static const uint16_t roles[] = {
	[POINT_AT] = USE_ENTRY,
	[POINT_RETURN] = USE_RETURN,
	[POINT_LEAVE] = USE_LEAVE,
	[POINT_LOOP] = USE_LOOP,
	[POINT_BEFORE_SYSCALL] = USE_BEFORE_SYSCALL,
	[POINT_AFTER_SPAWN] = USE_AFTER_SPAWN,
	[POINT_AFTER_EXEC] = USE_AFTER_EXEC,
};

static void add_use(struct file_builder *file, uint32_t start, unsigned point, enum use_role role)
{
	const struct code_window *window = patch_plan_window(file->plan, start);
	*array_push(file->uses, file->use_count) =
		(struct table_use){ window - file->plan->windows, point, role };
	if (window->host)
		add_use(file, window->host, 0, USE_HOST);
}

/* Adds a site that uses those of `points` that it needs. */
static void add_site(struct table_builder *builder, struct file_builder *file,
		     struct table_site site, const struct point_list *points, bool needs_exit)
{
	site.number = builder->site_count;
	site.uses.at = file->use_count;
	for (size_t i = 0; i < points->count; i++) {
		const struct planned_point *point = points->items[i];
		enum use_role role = site.shows == WATCHES_LOADER ? USE_LOADER : roles[point->kind];
		site.has_loops |= role == USE_LOOP;
		if (needs_exit || (role != USE_RETURN && role != USE_LEAVE))
			add_use(file, point->window, point->number, role);
	}
	site.uses.count = file->use_count - site.uses.at;
	if (site.uses.count)
		qsort(file->uses + site.uses.at, site.uses.count, sizeof(*file->uses),
		      compare_by_address);
	*array_push(file->sites, file->site_count) = site;
	*array_push(builder->site_types, builder->site_count) = (struct site_types){ 0 };
}

static struct site_types add_types(struct table_builder *builder, const struct event_site *site)
{
	scoped_text struct text names = { 0 }, fields = { 0 };
	const char *selectors = event_site_type(site)->selectors;
	text_add(&names, selectors, strlen(selectors) + 1);
	for (int phase = 0; phase < PHASES; phase++) {
		const struct kernel_event *event = site_event_in_table(site, phase);
		text_puts(&names, event->type.name ? event->type.name : "");
		text_putc(&names, '\0');
		probe_types_put_fields(&fields, event);
	}
	return (struct site_types){ table_part_add(&builder->types, names.data, names.length),
				    table_part_share(&builder->types, fields.data, fields.length) };
}

static struct error *add_probe(struct table_builder *builder, struct file_builder *file,
			       struct event_site *site)
{
	const struct probe *probe = probe_of(site);
	struct table_site added = { .address = probe->address };
	struct error *err =
		layout_build(&builder->agent, builder->catalog->request.rules, site, &added.layout);
	if (err)
		return err;
	if (probe->semaphore)
		object_address_of(probe->object, probe->semaphore, &added.semaphore);
	const struct table_layout *layout =
		(const void *)(builder->agent.bytes.data + added.layout);
	add_site(builder, file, added, &probe->points, layout->needs_exit);
	builder->site_types[builder->site_count - 1] = add_types(builder, site);
	return NULL;
}

/* Any file can make a system call itself, but the agent relies on finding the C library's. */
static void add_own_sites(struct table_builder *builder, struct file_builder *file,
			  const struct elf_object *object)
{
	struct point_list points = { 0 };
	bool is_whole = patch_plan_find_syscalls(file->plan, &points), spawns = false;
	for (size_t i = 0; i < points.count; i++)
		spawns |= points.items[i]->kind == POINT_AFTER_SPAWN;
	bool is_libc = elf_is_static_program(object->elf) ||
		       (spawns && symbol_table_find(&object->symbols, "__libc_start_main"));
	if (points.count || is_libc)
		add_site(builder, file,
			 (struct table_site){ .shows = is_libc && is_whole ? WATCHES_SYSCALLS : 0 },
			 &points, false);

	points.count = 0;
	const struct symbol *hook = symbol_table_find(&object->symbols, LOADER_HOOK);
	if (hook && !patch_plan_find_probe(file->plan, hook->address, NEEDS_INSTRUCTION, &points))
		add_site(builder, file, (struct table_site){ .shows = WATCHES_LOADER }, &points,
			 false);
	free(points.items);
}

static struct table_file describe_file(const struct elf_object *object)
{
	struct table_file file = { object->inode, UINT64_MAX,
				   .build_id_size = object->build_id.size };
	memcpy(file.build_id, object->build_id.bytes, file.build_id_size);
	GElf_Phdr segment;
	for (int i = 0, count = 0; gelf_getphdr(object->elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD)
			continue;
		file.maps_header |= segment.p_offset < (uint64_t)getpagesize();
		file.low = MIN(file.low, segment.p_vaddr);
		file.high = MAX(file.high, segment.p_vaddr + segment.p_memsz);
		if (segment.p_flags & PF_X && count < TABLE_SEGMENTS_MAX)
			file.segments[count++] = (struct table_segment){ segment.p_offset,
									 segment.p_vaddr,
									 segment.p_filesz };
	}
	return file;
}

/* Stores the file's sites, and only those of its windows that they use. */
static struct table_file finish_file(struct table_builder *builder, struct file_builder *file,
				     const struct elf_object *object)
{
	const struct patch_plan *plan = file->plan;
	struct table_file described = describe_file(object);
	scoped_free uint32_t *indexes = xcalloc(plan->window_count, sizeof(*indexes));
	for (size_t i = 0; i < file->use_count; i++)
		indexes[file->uses[i].window] = true;
	described.windows.at = builder->agent.bytes.length;
	for (size_t i = 0; i < plan->window_count; i++) {
		if (!indexes[i])
			continue;
		indexes[i] = described.windows.count++;
		table_part_add(&builder->agent, &plan->windows[i], sizeof(*plan->windows));
	}
	for (size_t i = 0; i < file->use_count; i++)
		file->uses[i].window = indexes[file->uses[i].window];
	uint32_t uses_at =
		table_part_add(&builder->agent, file->uses, file->use_count * sizeof(*file->uses));
	for (size_t i = 0; i < file->site_count; i++)
		file->sites[i].uses.at = uses_at + file->sites[i].uses.at * sizeof(*file->uses);
	described.sites =
		(struct table_array){ table_part_add(&builder->agent, file->sites,
						     file->site_count * sizeof(*file->sites)),
				      file->site_count };
	return described;
}

static struct error *add_files(struct table_builder *builder,
			       const struct elf_objects *runtime_files, struct table_array *ret)
{
	struct kernel_catalog *catalog = builder->catalog;
	scoped_free struct table_file *files = NULL;
	size_t count = 0;
	struct error *err = NULL;
	for (size_t i = 0; i < runtime_files->count; i++)
		catalog_file_plan(catalog, runtime_files->items[i]);
	map_for_each (const struct file_plan, planned, &catalog->plans) {
		struct file_builder file = { .plan = &planned->plan };
		for (size_t i = 0; i < catalog->patched.count && !err; i++)
			if (probe_of(&catalog->patched.items[i])->object == planned->object)
				err = add_probe(builder, &file, &catalog->patched.items[i]);
		if (!planned->refusal)
			add_own_sites(builder, &file, planned->object);
		if (file.site_count)
			*array_push(files, count) = finish_file(builder, &file, planned->object);
		free(file.sites);
		free(file.uses);
	}
	*ret = (struct table_array){ table_part_add(&builder->agent, files, count * sizeof(*files)),
				     count };
	return err;
}

struct error *probe_table_build(struct kernel_catalog *catalog,
				const struct elf_objects *runtime_files, uint64_t recorder_id,
				struct text *ret)
{
	_Static_assert(sizeof(struct code_window) % 8 == 0, "windows are added one at a time");
	struct table_builder builder = { .catalog = catalog };
	struct probe_table table = { .magic = PROBE_TABLE_MAGIC, .recorder_id = recorder_id };
	table_part_add(&builder.agent, &table, sizeof(table));
	// The offset 0 stands for no types.
	table_part_add(&builder.types, "", 1);
	struct error *err = add_files(&builder, runtime_files, &table.files);

	table.agent_size = builder.agent.bytes.length;
	for (struct site_types *site = builder.site_types;
	     site < builder.site_types + builder.site_count; site++)
		if (site->names)
			*site = (struct site_types){ site->names + table.agent_size,
						     site->fields + table.agent_size };
	table_part_add(&builder.agent, builder.types.bytes.data, builder.types.bytes.length);
	table.site_types = (struct table_array){ table_part_add(&builder.agent, builder.site_types,
								builder.site_count *
									sizeof(struct site_types)),
						 builder.site_count };
	table.size = builder.agent.bytes.length;
	if (!err && builder.agent.bytes.length > INT32_MAX)
		err = error_usage("the probes are too many together; narrow the selectors");
	memcpy(builder.agent.bytes.data, &table, sizeof(table));
	*ret = builder.agent.bytes;
	builder.agent.bytes = (struct text){ 0 };
	table_part_destroy(&builder.agent);
	table_part_destroy(&builder.types);
	free(builder.site_types);
	return err;
}
