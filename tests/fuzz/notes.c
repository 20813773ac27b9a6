/* Fuzzes the readers of weft.h's event notes and of USDT markers. The input is an ELF file. */
#include "binary/event_notes.h"

#include <fcntl.h>

#include "binary/usdt_markers.h"
#include "fuzz.h"
#include "probe/usdt_arguments.h"

static void use_declarations(const char *path)
{
	scoped(declared_events_destroy) struct declared_events list = { 0 };
	succeeds(declared_events_read_file(&list, path));
	declared_events_sort(&list);
	scoped_text struct text text = { 0 };
	for (size_t i = 0; i < list.count; i++) {
		const struct event_type *type = &list.items[i]->type;
		free(event_type_phase_name(type, PHASE_INSTANT));
		for (size_t j = 0; j < type->field_count; j++)
			field_type_describe(&text, type->fields[j].type);
		fuzz_used();
	}
}

static void use_markers(struct elf_object *object)
{
	size_t count;
	scoped_free struct usdt_marker *markers = usdt_markers_read(object, &count);
	for (size_t i = 0; i < count; i++) {
		struct probe probe = { PROBE_USDT, .object = object, .address = markers[i].address,
				       .probe_address = markers[i].address,
				       .marker_arguments = markers[i].arguments };
		scoped(kernel_event_destroy) struct kernel_event event = { 0 };
		marker_describe_arguments(&(struct fetch_place){ .probe = &probe }, &event);
		object_offset_of(object, markers[i].semaphore, PF_W, &(uint64_t){ 0 });
		object_function_at(object, probe.address, &(struct address_range){ 0 });
	}
}

void fuzz(const char *data, size_t size)
{
	const char *path = fuzz_file("program", cursor_over(data, size));
	use_declarations(path);

	scoped(objects_destroy) struct elf_objects objects = { 0 };
	struct elf_object *object;
	if (!succeeds(objects_add(&objects, open(path, O_PATH | O_CLOEXEC), path, -1, &object)))
		return;
	use_markers(object);
	elf_dynamic_strings(object->elf, DT_NEEDED, NULL, NULL);
	free(elf_relocations(object->elf, &(size_t){ 0 }));
}
