/*
 * The source of applications' events. It publishes the recorder's description (its rules, scope and
 * buffer sizes) in each run directory that the scope uses, reads the buffers that libweft writes
 * there, and leaves a recovery manifest.
 *
 * The source has a set of run directories, each of those has a directory for each user, and each
 * user's directory has buffers, which hold the rings.
 */
#pragma once

#include "record/common/source.h"

extern const struct source_ops app_source_ops;
