/* A background session's trace, which is moved to the archives, cleared, or begun again. */
#include "output/output_state.h"

#include "base/strings.h"

struct error *output_make_archive(const struct output *output, const char *name, int *ret)
{
	return directory_make_archive(&output->top, name, ret);
}

struct error *output_archive_last(struct output *output, int archive_fd)
{
	return directory_archive(&output->top, archive_fd);
}

struct error *output_archive(struct output *output, int archive_fd, uint64_t time)
{
	output_close_part(output, time);
	// What the chunk had no room to account for goes into the next one, unless it was cleared.
	if (archive_fd < 0)
		spool_take_losses(output->spool);
	spool_clear_failure(output->spool);
	struct error *err = archive_fd >= 0 ? directory_archive(&output->top, archive_fd) : NULL;
	if (archive_fd < 0)
		directory_empty(&output->top);
	if (err)
		spool_fail(output->spool, error_new("%s", err->message), true);
	output_open_part(output);
	error_keep(&err, take_ptr(&output->account_failure));
	return err;
}

bool output_is_intact(const struct output *output)
{
	return output->form != OUTPUT_ARCHIVED || directory_is_intact(&output->top);
}

struct error *output_renew(struct output *output, uint64_t time)
{
	struct directory fresh;
	string_set(&output->moved_aside, NULL);
	// It may be the same directory, with only some of the trace gone.
	directory_unlock(&output->top);
	struct error *err = directory_reuse(&fresh, output->top.path, &output->moved_aside);
	if (err) {
		directory_destroy(&fresh);
		return err;
	}
	output->observer->on_new_trace(fresh.path, output->moved_aside);
	output_close_part(output, time);
	// What went wrong with the last trace is not for this one to tell.
	error_destroy(directory_hand_over(&output->top));
	error_destroy(take_ptr(&output->account_failure));
	output_forgive(output);
	directory_destroy(&output->top);
	output->top = fresh;
	output_open_part(output);
	return NULL;
}

const char *output_moved_aside(const struct output *output)
{
	return output->moved_aside;
}
