#include "sink/delivery.h"

#include <errno.h>
#include <sys/param.h>

#include "base/memory.h"

void delivery_init(struct delivery *delivery)
{
	*delivery = (struct delivery){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void delivery_destroy(struct delivery *delivery)
{
	error_destroy(delivery->status.failure);
}

void delivery_note_stored(struct delivery *delivery, uint64_t bytes, uint64_t events)
{
	pthread_mutex_lock(&delivery->lock);
	delivery->status.bytes += bytes;
	if (events)
		delivery->status.is_failing = false;
	pthread_mutex_unlock(&delivery->lock);
}

void delivery_note_failure(struct delivery *delivery, struct error *err, bool halts)
{
	struct delivery_status *status = &delivery->status;
	pthread_mutex_lock(&delivery->lock);
	if (err)
		status->is_disk_full = is_disk_full(err->code);
	error_keep_first(&status->failure, err);
	status->failed_writes++;
	status->is_failing = true;
	status->is_halted |= halts;
	pthread_mutex_unlock(&delivery->lock);
}

void delivery_note_dropped(struct delivery *delivery, const struct sink_block *block)
{
	if (!block->events && !block->discarded)
		return;
	struct sink_losses *sum = &delivery->losses;
	pthread_mutex_lock(&delivery->lock);
	delivery->status.unwritten_events += block->events;
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		sum->counts[loss] += block->losses.counts[loss];
	sum->since = delivery->status.has_losses ? MIN(sum->since, block->losses.since) :
						   block->losses.since;
	sum->until = MAX(sum->until, block->losses.until);
	delivery->status.has_losses = true;
	pthread_mutex_unlock(&delivery->lock);
}

struct delivery_status delivery_status(struct delivery *delivery)
{
	pthread_mutex_lock(&delivery->lock);
	struct delivery_status status = delivery->status;
	pthread_mutex_unlock(&delivery->lock);
	return status;
}

struct sink_losses delivery_take_losses(struct delivery *delivery)
{
	pthread_mutex_lock(&delivery->lock);
	struct sink_losses losses = delivery->losses;
	delivery->losses = (struct sink_losses){ 0 };
	delivery->status.has_losses = false;
	pthread_mutex_unlock(&delivery->lock);
	return losses;
}

void delivery_resume(struct delivery *delivery)
{
	pthread_mutex_lock(&delivery->lock);
	delivery->status.is_halted = false;
	pthread_mutex_unlock(&delivery->lock);
}

void delivery_clear_failure(struct delivery *delivery)
{
	pthread_mutex_lock(&delivery->lock);
	error_destroy(take_ptr(&delivery->status.failure));
	delivery->status.is_failing = false;
	pthread_mutex_unlock(&delivery->lock);
}

bool is_disk_full(int code)
{
	return code == ENOSPC || code == EDQUOT;
}
