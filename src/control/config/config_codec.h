/*
 * Describes the configuration structs for control/ipc/codec.h. The descriptions are used to send a
 * configuration to another process, and also to copy it and to free it. So a new member of one of
 * these structs needs a line here, and a new PROTOCOL_VERSION.
 */
#pragma once

#include "control/config/trigger_config.h"
#include "control/ipc/codec.h"

/* Leaves out `is_new`, so a rule that has been sent or copied is not new. */
void rule_config_codec(struct codec *codec, struct rule_config *rule);
/* Accepts a map channel that has no name yet. */
void map_config_codec(struct codec *codec, struct map_config *map);
void snapshot_output_codec(struct codec *codec, struct snapshot_output *output);
void session_config_codec(struct codec *codec, struct session_config *config);
/* Describes a parsed trigger, with its count of hits and the errors of its actions. */
void trigger_config_codec(struct codec *codec, struct trigger_config *trigger);
