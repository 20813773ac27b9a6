/*
 * The settings that a recorder derives from its options and works by. Every recorder has them,
 * whatever it traces. They are separate from struct recorder_desc, which is only what applications
 * read.
 */
#pragma once

#include "record/common/recorder_options.h"

struct recorder_config {
	uint64_t id;	  /* random, and never 0 */
	uint64_t lineage; /* the id of the first of the recorders that have replaced each other */
	enum scope_kind scope;
	bool overwrites; /* a full ring drops its oldest packet, and not the new event */
	bool blocks;	 /* applications may wait for room in a ring */
};

/* Derives the settings from `options`, and chooses the recorder's id. */
void recorder_config_init(struct recorder_config *config, const struct recorder_options *options);
