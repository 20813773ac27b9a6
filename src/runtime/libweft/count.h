/*
 * Adds events to the table of a recorder that counts them instead of recording them. An event that
 * cannot be added is counted as lost. runtime/shm/count_table.h has the protocol.
 */
#pragma once

#include "runtime/event/count_cell.h"
#include "runtime/libweft/binding.h"
#include "runtime/libweft/rseq.h"

/*
 * Counts one event of `type`, in the row of the key that `formulas` compute. `formulas` is NULL if
 * the recorder has no --by, --sum or --hist. `extras` holds the contexts and a span's own values,
 * and is needed only if the formulas read it.
 */
void count_event(struct binding *binding, const struct attachment *attachment, uint32_t type,
		 const struct bound_formulas *formulas, const uint64_t *fields,
		 const uint64_t *extras);

/*
 * Counts one event for the only target of a binding whose formulas name only fields
 * (EMIT_PATH_COUNT_FIELDS).
 */
void count_fields(struct binding *binding, const uint64_t *fields);

/*
 * The fast path for counting with no formulas. `type` must be an id in the type registry. Returns
 * false if nothing was counted, and the caller must then use count_event().
 */
static always_inline bool count_fast(const struct attachment *attachment, uint32_t type)
{
	struct rseq_area *area = rseq_area();
	uint32_t cpu = area->cpu_id;
	const struct buffer *buffer = &attachment->buffer;
	return likely(cpu < attachment->rseq_rings && attachment->cpus[cpu] == CPU_TRACED) &&
	       rseq_increment(area, cpu, &buffer->header->rings[cpu],
			      buffer_cells(buffer, cpu) + type);
}
