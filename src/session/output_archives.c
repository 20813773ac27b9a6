/* A background session's trace, which is moved to the archives, cleared, or begun again. */
#include "session/output_state.h"

#include "base/strings.h"
#include "session/will.h"

struct error *output_make_archive(const struct output *output, const char *name, int *ret)
{
	return folder_make_archive(&output->top, name, ret);
}

struct error *output_archive_last(struct output *output, int archive_fd)
{
	return folder_archive(&output->top, archive_fd);
}

struct error *output_archive(struct output *output, int archive_fd, uint64_t time)
{
	// The chunk must have the account of what a failure kept out of it.
	output_settle(output, 0);
	if (output_failure(output)) {
		output_write_unwritten(output, time);
		spool_forgive(output->spool);
	}
	output_close_part(output, time);
	struct error *err = archive_fd >= 0 ? folder_archive(&output->top, archive_fd) : NULL;
	if (archive_fd < 0)
		folder_empty(&output->top);
	if (err)
		spool_fail(output->spool, error_new("%s", err->message));
	output_open_part(output);
	error_keep(&err, take_ptr(&output->account_failure));
	return err;
}

bool output_is_intact(const struct output *output)
{
	return output->form != OUTPUT_ARCHIVED || folder_is_intact(&output->top);
}

struct error *output_renew(struct output *output, uint64_t time)
{
	struct folder fresh;
	string_set(&output->moved_aside, NULL);
	// It may be the same folder, with only some of the trace gone.
	folder_unlock(&output->top);
	struct error *err = folder_reuse(&fresh, output->top.path, &output->moved_aside);
	if (err) {
		folder_destroy(&fresh);
		return err;
	}
	wills_vacate(fresh.path, output->moved_aside);
	output_close_part(output, time);
	// What went wrong with the last trace is not for this one to tell.
	error_destroy(folder_hand_over(&output->top));
	error_destroy(take_ptr(&output->account_failure));
	struct spool_state state = spool_state(output->spool);
	memcpy(output->unwritten_told, state.unwritten, sizeof(state.unwritten));
	spool_forgive(output->spool);
	folder_destroy(&output->top);
	output->top = fresh;
	output_open_part(output);
	return NULL;
}

const char *output_moved_aside(const struct output *output)
{
	return output->moved_aside;
}
