#include "symbolize/symbolizer.h"

#include <stdlib.h>
#include <sys/param.h>

#include "binary/dwarf_lines.h"
#include "binary/jit_symbols.h"
#include "binary/mapped_files.h"
#include "target/process.h"

enum {
	DEFERRED_MAX = 1 << 16,
	KNOWN_FRAMES = 2048,
	/*
	 * The most addresses remembered for a region or the kernel. An application can invent any.
	 */
	NAMED_MAX = 1 << 18,
	/*
	 * This many files may stay open unused, so that a program that is run often is read once.
	 */
	SPARE_OBJECTS = 32,
};

/*
 * The addresses of these are values in the maps of named addresses. NAMED_IN_FULL means that source
 * lines were asked for too, and OF_WEFT marks a kernel frame that tracing itself has added.
 */
static const char NAMED, NAMED_IN_FULL, OF_WEFT;

struct deferred_name {
	struct code_name name;	   /* the name's strings belong to `object` */
	struct elf_object *object; /* the code's file, or NULL for generated code */
	uint64_t address; /* the address of the instruction in `object`, or in the process */
	uint32_t pid;
	uid_t owner; /* the user whose process generated the code */
	uint32_t reporter_number;
};

void symbolizer_destroy(struct symbolizer *symbolizer)
{
	address_spaces_destroy(&symbolizer->spaces);
	symbol_table_destroy(&symbolizer->kallsyms);
	map_destroy(&symbolizer->kernel_addresses, NULL);
	free(symbolizer->deferred);
	free(symbolizer->known_frames);
}

static void put_name(struct symbolizer *symbolizer, struct code_name name,
		     const struct build_id *id)
{
	scoped_text struct text hex = { 0 };
	for (size_t i = 0; id && i < id->size; i++)
		text_hex(&hex, id->bytes[i], 2);
	name.build_id = text_string(&hex);
	symbolizer->receiver->add(symbolizer->receiver, &name);
}

static void complete_in_object(struct symbolizer *symbolizer, struct deferred_name *deferred)
{
	struct source_locations places;
	source_locations_find(deferred->object, deferred->address, &places);
	deferred->name.places = places.items;
	deferred->name.place_count = places.count;
	if (places.count && object_is_unchanged(deferred->object)) {
		put_name(symbolizer, deferred->name, &deferred->object->build_id);
		symbolizer->lines_added++;
	}
	symbolizer->completed++;
}

static void destroy_table(void *table)
{
	symbol_table_destroy(table);
	free(table);
}

static void complete_generated(struct symbolizer *symbolizer, struct deferred_name *deferred,
			       struct map *tables)
{
	uint64_t process =
		writer_make(deferred->name.pid, deferred->reporter_number, deferred->name.pid_ns);
	struct symbol_table *table = map_get(tables, process);
	if (!table) {
		scoped_fd int root_fd = process_open_root(deferred->pid);
		map_put(tables, process, table = xcalloc(1, sizeof(*table)));
		if (root_fd >= 0 || deferred->name.pid_ns == process_own_pid_ns())
			jit_symbols_read(root_fd, deferred->name.pid,
					 (uid_t[]){ deferred->owner, deferred->name.user }, table);
	}
	const struct symbol *symbol = symbol_table_at(table, deferred->address);
	if (symbol) {
		deferred->name.function = symbol->name;
		deferred->name.offset = deferred->name.address - symbol->address;
		put_name(symbolizer, deferred->name, NULL);
		symbolizer->lines_added++;
	}
	symbolizer->completed++;
}

void symbolizer_complete(struct symbolizer *symbolizer)
{
	struct map tables = { 0 };
	for (struct deferred_name *deferred = symbolizer->deferred;
	     deferred < symbolizer->deferred + symbolizer->deferred_count; deferred++) {
		if (deferred->object)
			complete_in_object(symbolizer, deferred);
		else
			complete_generated(symbolizer, deferred, &tables);
	}
	map_destroy(&tables, destroy_table);
	free(take_ptr(&symbolizer->deferred));
	symbolizer->deferred_count = 0;
	symbolizer->receiver->flush(symbolizer->receiver);
}

uint64_t symbolizer_owed_bytes(const struct symbolizer *symbolizer)
{
	enum { USUAL_LINE_SIZE = 200 };
	// Code without debug information adds nothing.
	return symbolizer->deferred_count * USUAL_LINE_SIZE * (symbolizer->lines_added + 1) /
	       (symbolizer->completed + 1);
}

static void close_unused_objects(struct symbolizer *symbolizer)
{
	struct map used = { 0 };
	address_spaces_list_objects(&symbolizer->spaces, &used);
	size_t kept = 0;
	for (struct deferred_name *deferred = symbolizer->deferred;
	     deferred < symbolizer->deferred + symbolizer->deferred_count; deferred++) {
		if (deferred->object && !map_get(&used, (uintptr_t)deferred->object))
			complete_in_object(symbolizer, deferred);
		else
			symbolizer->deferred[kept++] = *deferred;
	}
	symbolizer->deferred_count = kept;
	objects_keep(&symbolizer->spaces.objects, &used);
	map_destroy(&used, NULL);
}

size_t symbolizer_sweep(struct symbolizer *symbolizer, uint64_t horizon)
{
	// The sweep begins a new revision, so no known frame outlives its object.
	size_t kept = address_spaces_sweep(&symbolizer->spaces, horizon);
	if (symbolizer->spaces.objects.count > SPARE_OBJECTS ||
	    symbolizer->spaces.lacks_descriptors)
		close_unused_objects(symbolizer);
	return kept;
}

void symbolizer_begin_part(struct symbolizer *symbolizer)
{
	// This begins a new revision, which also invalidates the known frames.
	address_spaces_clear_names(&symbolizer->spaces);
	map_destroy(&symbolizer->kernel_addresses, NULL);
}

static void name_in_region(struct symbolizer *symbolizer, const struct address_space_view *view,
			   struct region *region, uint64_t address, bool is_return_address,
			   const char *depth)
{
	if (region->named.count == NAMED_MAX)
		map_destroy(&region->named, NULL);
	// Generated code is named by a file that the event's user may have written, so each user's
	// events have names of their own for it.
	bool is_generated = !region->object && region_is_generated(region);
	uid_t reporter = is_generated ? view->reporter : region->reporter;
	uint64_t key = address ^ (is_generated ? (uint64_t)view->reporter_number << 48 : 0);
	const char *done = map_get(&region->named, key);
	if (done == depth || done == &NAMED_IN_FULL)
		return;
	map_put(&region->named, key, (void *)depth);
	struct elf_object *object =
		region->object && object_is_unchanged(region->object) ? region->object : NULL;
	struct code_name name = { region->since,
				  writer_pid_ns(view->writer),
				  writer_pid(view->writer),
				  address,
				  region->object ? address - region->bias :
						   address - region->file.start +
							   (is_generated ? 0 : region->file.offset),
				  "",
				  .object = is_generated ? "[generated]" : region->file.path,
				  .user = reporter == REPORTED_BY_KERNEL ? 0 : reporter };
	uint64_t instruction = (object ? name.offset : address) - is_return_address;
	const struct symbol *symbol = object ? symbol_table_at(&object->symbols, instruction) :
					       NULL;
	// A signal handler returns to the start of some code.
	const struct symbol *exact =
		object && !symbol ? symbol_table_at(&object->symbols, name.offset) : NULL;
	symbol = exact ? exact : symbol;
	// A symbol without a size might be far before the address.
	if (symbol && (symbol->size || name.offset - symbol->address < 64)) {
		name.function = symbol->name;
		name.offset -= symbol->address;
	}
	put_name(symbolizer, name, region->object ? &region->object->build_id : &region->build_id);

	name.object = object ? object->path : name.object;
	if (is_generated || (object && depth == &NAMED_IN_FULL))
		*array_push(symbolizer->deferred, symbolizer->deferred_count) =
			(struct deferred_name){ name,	   object,	  instruction,
						view->pid, region->owner, view->reporter_number };
	if (symbolizer->deferred_count == DEFERRED_MAX)
		symbolizer_complete(symbolizer);
}

/* Returns whether a kernel function is our eBPF program, or lies between that and its hook. */
static bool is_of_weft(const char *function)
{
	static const char *const prefixes[] = { "bpf_trace_run",  "__bpf_trace_", "__traceiter_",
						"trace_call_bpf", "perf_trace_",  "bpf_get_stack",
						"__bpf_get_stack" };
	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (text_has_prefix(function, prefixes[i]))
			return true;
	return text_has_prefix(function, "bpf_prog_") && strstr(function, "_weft");
}

/*
 * A function whose return is followed by fexit calls a trampoline at its start, and the trampoline
 * calls the rest of the function. Those two frames are not the kernel's own work.
 */
static const char FEXIT_TRAMPOLINE, FUNCTION_START;

static const char *classify_kernel_frame(const struct symbol *symbol, uint64_t address)
{
	enum { PROLOGUE_SIZE = 16 };
	if (is_of_weft(symbol->name))
		return &OF_WEFT;
	if (text_has_prefix(symbol->name, "bpf_trampoline_"))
		return &FEXIT_TRAMPOLINE;
	return address - symbol->address < PROLOGUE_SIZE ? &FUNCTION_START : &NAMED;
}

static const char *name_in_kernel(struct symbolizer *symbolizer, uint64_t address,
				  bool is_return_address)
{
	const char *done = map_get(&symbolizer->kernel_addresses, address);
	if (done)
		return done;
	if (!symbolizer->has_kallsyms)
		error_destroy(kallsyms_read(&symbolizer->kallsyms));
	symbolizer->has_kallsyms = true;
	const struct symbol *symbol =
		symbol_table_at(&symbolizer->kallsyms, address - is_return_address);
	// Where a probe is, the address is the function's own.
	const struct symbol *exact = symbol_table_at(&symbolizer->kallsyms, address);
	symbol = exact && exact->address == address && symbol && strstr(symbol->name, "__pfx_") ?
			 exact :
			 symbol;
	if (symbol)
		put_name(symbolizer,
			 (struct code_name){ .address = address,
					     address - symbol->address,
					     symbol->name,
					     .object = symbol->version ? symbol->version :
									 "vmlinux" },
			 NULL);
	done = symbol ? classify_kernel_frame(symbol, address) : &NAMED;
	if (symbolizer->kernel_addresses.count == NAMED_MAX)
		map_destroy(&symbolizer->kernel_addresses, NULL);
	map_put(&symbolizer->kernel_addresses, address, (void *)done);
	return done;
}

bool symbolizer_name(struct symbolizer *symbolizer, struct address_space_view *view,
		     uint64_t address, bool is_return_address)
{
	struct region *region =
		is_kernel_address(address) ? NULL : address_space_find_region(view, address);
	if (region)
		name_in_region(symbolizer, view, region, address, is_return_address, &NAMED);
	else if (is_kernel_address(address))
		name_in_kernel(symbolizer, address, is_return_address);
	return region;
}

void symbolizer_take_kernel_stack(struct symbolizer *symbolizer, const uint64_t *addresses,
				  size_t count, bool is_whole, struct stack *ret)
{
	// Where the kernel hides eBPF programs' symbols, our own frame has no name. So all that
	// precedes an early frame of weft's is dropped too.
	enum { LEADING_MAX = 6 };
	ret->count = 0;
	const char *kind = NULL;
	for (size_t i = 0; i < MIN(count, STACK_DEPTH_MAX); i++) {
		bool follows_trampoline = kind == &FEXIT_TRAMPOLINE;
		kind = name_in_kernel(symbolizer, addresses[i], i > 0);
		if (kind == &FEXIT_TRAMPOLINE || (follows_trampoline && kind == &FUNCTION_START))
			continue;
		if (kind != &OF_WEFT)
			ret->addresses[ret->count++] = addresses[i];
		else if (i < LEADING_MAX)
			ret->count = 0;
	}
	if (!is_whole)
		ret->addresses[ret->count++] = STACK_INCOMPLETE;
}

/* A return address that has been named, with its unwinding rule. It is valid for one revision. */
struct known_frame {
	uint64_t address;
	uint64_t revision;
	const struct address_space *observed, *reported;
	const struct region *region;
	const struct frame_rule *rule;
};

static struct known_frame *known_frame_at(const struct symbolizer *symbolizer, uint64_t address)
{
	return &symbolizer->known_frames[(address ^ address >> 11) % KNOWN_FRAMES];
}

struct stack_finder {
	struct code_finder base;
	struct symbolizer *symbolizer;
	struct address_space_view *view;
	struct region *region;
	uint64_t address;
	bool is_return_address;
	const struct region *last; /* the region of the last address sought, or NULL */
};

static bool find_code(struct code_finder *base, uint64_t address, bool is_return_address,
		      struct code_location *ret)
{
	struct stack_finder *finder = (struct stack_finder *)base;
	const struct address_space_view *view = finder->view;
	const struct known_frame *known = known_frame_at(finder->symbolizer, address);
	if (is_return_address && known->rule && known->address == address &&
	    known->revision == view->spaces->revision && known->observed == view->observed &&
	    known->reported == view->reported && view->time >= known->region->since &&
	    view->time < known->region->until) {
		*ret = (struct code_location){ known->region->object, address - known->region->bias,
					       .cached_rule = known->rule };
		finder->last = known->region;
		return true;
	}
	struct region *region = finder->region =
		address_space_find_region(finder->view, address - is_return_address);
	finder->last = region;
	finder->address = address;
	finder->is_return_address = is_return_address;
	if (!region || (!region->object && text_has_prefix(region->file.path, "[uprobes")))
		return false;
	*ret = (struct code_location){ region->object, address - region->bias,
				       !region->object && region_is_generated(region), NULL };
	return true;
}

static void accept_code(struct code_finder *base, const struct frame_rule *rule)
{
	struct stack_finder *finder = (struct stack_finder *)base;
	name_in_region(finder->symbolizer, finder->view, finder->region, finder->address,
		       finder->is_return_address, &NAMED_IN_FULL);
	// A frame is cached only if no other region can hide its region, as `latest` shows.
	const struct address_space_view *view = finder->view;
	if (finder->is_return_address && view->latest == finder->region)
		*known_frame_at(finder->symbolizer, finder->address) =
			(struct known_frame){ finder->address, view->spaces->revision,
					      view->observed,  view->reported,
					      finder->region,  rule };
}

/*
 * Returns whether an incomplete stack ends where it does because a mapping or its file was missed.
 */
static bool lacked_mappings(const struct stack_finder *finder, bool by_frame_pointers,
			    size_t frame_count)
{
	const struct region *last = finder->last;
	if (last)
		return last->is_missing || (last->object && !object_is_unchanged(last->object));
	// Frame pointers lead to nonsense in a function that keeps none, and 0 ends some stacks.
	return (!frame_count || (!by_frame_pointers && finder->address)) &&
	       address_space_may_lack_regions(finder->view);
}

bool symbolizer_unwind(struct symbolizer *symbolizer, struct address_space_view *view,
		       struct captured_stack *captured, struct stack *ret)
{
	if (!symbolizer->known_frames)
		symbolizer->known_frames = xcalloc(KNOWN_FRAMES, sizeof(*symbolizer->known_frames));
	// The copy is cold, and each frame would wait for the one before.
	for (size_t at = 0; at < MIN(captured->copy_size, 2048); at += 64)
		__builtin_prefetch(captured->copy + at);
	struct stack_finder finder = { { find_code, accept_code }, symbolizer, .view = view };
	unwind(captured, &finder.base, ret);
	return ret->addresses[ret->count - 1] != STACK_INCOMPLETE ||
	       !lacked_mappings(&finder, captured->by_frame_pointers, ret->count - 1);
}
