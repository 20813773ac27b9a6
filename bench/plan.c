/*
 * Plans the patches for a file, without the cache.
 *
 *	plan FILE	prints how many functions it has, and for how many a return probe can be
 *patched
 *
 * A function is a range of code with an entry in the unwinding table, so a cold part counts as one.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "patch/plan_query.h"

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	struct elf_objects objects = { 0 };
	struct elf_object *object;
	struct patch_plan plan = { 0 };
	struct error *err = objects_add(&objects, open(argv[1], O_PATH), argv[1], -1, &object);
	const char *reason = err ? err->message :
				   patch_plan_init(&plan, object, &(struct number_list){ 0 });
	if (reason) {
		fprintf(stderr, "%s: %s\n", argv[1], reason);
		return 1;
	}
	size_t patched = 0;
	for (size_t i = 0; i < plan.fragment_count; i++) {
		struct point_list points = { 0 };
		patched += !patch_plan_find_probe(&plan, plan.fragments[i].start, NEEDS_RETURNS,
						  &points);
		free(points.items);
	}
	printf("%zu %zu\n", plan.fragment_count, patched);
	patch_plan_destroy(&plan);
	return 0;
}
