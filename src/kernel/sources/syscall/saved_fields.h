/*
 * Saves the fields of a system call's entry that are in the caller's memory, such as paths, for a
 * filter, key or record at the exit. By then the call or another thread may have overwritten them.
 *
 * The fields whose reading may fail are copied whole, as a record would hold them: a word for each,
 * and then their bytes. A copy that does not fit in the call's state takes a row of an overflow
 * table until the exit. If that table is full, the strings count as unreadable. A field that was
 * not paged in at the entry is read from the caller's memory at the exit, as late fields are.
 */
#pragma once

#include "kernel/sources/syscall/call_in_progress.h"

/*
 * Returns the fetch by which the exit reads field `index` of `entry`, while the register BASE
 * points to the call's struct syscall_state. The result borrows from `entry`.
 */
struct field_fetch saved_field_fetch(const struct kernel_event *entry, size_t index);

/*
 * Returns the most bytes that an entry's saved fields can take, which is 0 if it has none to save.
 */
size_t saved_size_max(const struct kernel_event *entry);
/* Creates the overflow table, with rows of `size_max` bytes. */
struct error *saved_overflow_create(size_t size_max, int *ret_fd);

/*
 * Saves the entry's fields in the struct syscall_state whose address is in the frame slot
 * FRAME_STATE, or in an overflow row if they do not fit. Overwrites the register RECORD.
 */
void emit_save_fields(struct generator *gen, const struct kernel_event *entry, int overflow_fd);
/*
 * Frees the overflow row, if any, of the struct syscall_state that R0 points to. Overwrites the
 * register BASE.
 */
void emit_release_saved(struct generator *gen, int overflow_fd);
