/*
 * Chooses the sizes of applications' rings, by the CPUs on which the traced processes run and by
 * the free space in their run directories.
 *
 * In a container, processes may be confined to two of a hundred CPUs, with little shared memory.
 * The CPUs that they are expected on then get rings as large as on a machine with only those CPUs.
 * Every other CPU keeps a small ring, since a process can move and a cpuset can change at any time.
 */
#pragma once

#include "record/common/recorder_options.h"
#include "runtime/shm/buffer.h"

/*
 * Returns the free bytes of the fullest run directory that a process of a -p or --cgroup scope
 * uses, but at least 32 MiB. For another scope, it returns UINT64_MAX.
 */
uint64_t scope_measure_room(const struct scope_options *scope);

/*
 * Adjusts the ring sizes that geometry_plan() chose, so that the CPUs on which the scope is
 * expected to run may get larger rings than the other CPUs. `room` is the free space that was
 * passed to geometry_plan().
 */
void geometry_fit_scope(struct buffer_geometry *geometry, const struct recorder_options *options,
			uint64_t room);
