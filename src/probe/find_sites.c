#include "probe/find_sites.h"

#include "base/memory.h"
#include "base/nearest_name.h"
#include "binary/file_lookup.h"
#include "binary/process_files.h"
#include "binary/usdt_markers.h"
#include "probe/find_functions.h"
#include "runtime/event/name_match.h"

static struct error *find_markers(struct probe_finder *finder, struct elf_object *object)
{
	const struct probe_spec *spec = finder->spec;
	size_t count, matched = 0;
	scoped_free struct usdt_marker *markers = usdt_markers_read(object, &count);
	scoped(strings_destroy) struct strings names = { 0 };
	struct nearest_name nearest = { .typed = spec->symbol };
	for (size_t i = 0; i < count; i++) {
		const char *name = *array_push(names.items, names.count) =
			xasprintf("%s:%s", markers[i].provider, markers[i].name);
		nearest_consider(&nearest, name);
		if (!pattern_matches_name(substring_of(spec->symbol), substring_of(name)))
			continue;
		struct probe probe = { .object = object,
				       .address = markers[i].address,
				       .marker_arguments = markers[i].arguments,
				       .group = markers[i].provider };
		bool is_sound =
			!markers[i].semaphore ||
			object_offset_of(object, markers[i].semaphore, PF_W, &probe.semaphore);
		scoped_free char *place = probe_quote_marker(name);
		finder_add_site(finder, probe, name, place, NULL,
				is_sound ? NULL : "its semaphore is not in the file's data");
		matched++;
	}
	if (!count)
		return error_usage("'%s' has no SDT markers", object->path);
	return matched ?
		       NULL :
		       nearest_advise(&nearest, error_usage("no marker matches '%s'", spec->symbol),
				      "'weft events FILE' lists them");
}

static struct error *find_in_object(struct probe_finder *finder, struct elf_object *object)
{
	return finder->spec->target == PROBE_USDT ? find_markers(finder, object) :
						    probe_find_functions(finder, object);
}

static struct error *find_in_file(struct probe_finder *finder)
{
	const struct catalog_request *request = &finder->catalog->request;
	struct elf_object *object;
	struct error *err = object_locate(&finder->catalog->objects, finder->spec->file,
					  (struct lookup_context){ finder->pid, request->command },
					  &object);
	if (err)
		return err;
	err = find_in_object(finder, object);

	// After an upgrade, a library's name may lead to another file than the process has. The one
	// on disk stays probed, since the process or its children may yet load it.
	struct elf_object *loaded =
		finder->pid ?
			process_file_in_place_of(&finder->catalog->objects, finder->pid, object) :
			NULL;
	if (!loaded)
		return err;
	bool fits_any_build = finder->spec->symbol && !finder->spec->offset &&
			      !finder->spec->semaphore;
	finder->count = fits_any_build ? 0 : finder->count;
	struct error *loaded_err = fits_any_build ? find_in_object(finder, loaded) : NULL;
	bool is_probed = fits_any_build && !loaded_err;
	scoped_free char *warning =
		xasprintf("process %u has loaded '%s' and not '%s', %s", finder->pid, loaded->path,
			  object->path,
			  is_probed ? "so that file is probed too" : "and that file is not probed");
	if (!strings_have(&finder->catalog->coverage_warnings, warning))
		strings_add(&finder->catalog->coverage_warnings, warning);
	finder->catalog->misses_calls |= !is_probed;
	error_destroy(loaded_err);
	if (is_probed)
		error_destroy(take_ptr(&err));
	return err;
}

static struct error *find_in_kernel(struct probe_finder *finder)
{
	struct symbol_table *kallsyms = &finder->catalog->kallsyms;
	struct error *err = kallsyms->count ? NULL : kallsyms_read(kallsyms);
	return err ? err : probe_find_functions(finder, NULL);
}

/*
 * Looks the spec's file up as each traced process sees it. It is enough that one of them has a
 * match.
 */
static struct error *find_for_each_process(struct probe_finder *finder)
{
	const struct number_list *pids = finder->catalog->request.pids;
	struct error *err = NULL;
	size_t most = 0;
	bool found = false;
	for (size_t i = 0; !i || (pids && i < pids->count); i++) {
		finder->pid = pids && pids->count ? pids->items[i] : 0;
		finder->count = finder->inlined_count = 0;
		struct error *process_err = find_in_file(finder);
		found |= !process_err;
		most = finder->count > most ? finder->count : most;
		if (process_err)
			error_keep_first(&err, process_err);
	}
	finder->count = most;
	if (found)
		error_destroy(take_ptr(&err));
	return err;
}

struct error *probe_find_sites(struct probe_finder *finder, const struct rule *rule,
			       const struct probe_spec *spec)
{
	finder->rule = rule;
	finder->spec = spec;
	finder->pid = finder->count = finder->inlined_count = 0;
	struct error *err = spec->target == PROBE_KERNEL ? find_in_kernel(finder) :
							   find_for_each_process(finder);
	if (!err && finder->count > finder_limit(finder) &&
	    finder->catalog->request.depth == DEPTH_ADDRESSES)
		return error_usage("it matches %zu functions, and the limit is %zu; narrow it, or "
				   "leave some out with -x",
				   finder->count, finder_limit(finder));
	return err;
}
