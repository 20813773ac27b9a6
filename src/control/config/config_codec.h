/*
 * Describes the configuration structs for control/ipc/codec.h. The descriptions are used to send a
 * configuration to another process, and also to copy it and to free it. So a new member of one of
 * these structs needs a line here, and a new PROTOCOL_VERSION.
 */
#pragma once

#include "control/config/trigger_config.h"
#include "control/ipc/codec.h"

/* Encodes, decodes or frees a rule. `is_new` is left out, so a sent or copied rule is not new. */
void rule_config_codec(struct codec *codec, struct rule_config *rule);
/* Encodes, decodes or frees a map channel's settings. Its name may be NULL. */
void map_config_codec(struct codec *codec, struct map_config *map);
void snapshot_output_codec(struct codec *codec, struct snapshot_output *output);
void session_config_codec(struct codec *codec, struct session_config *config);
/*
 * Encodes, decodes or frees a parsed trigger, with the count of how often its condition was met,
 * and its actions' errors.
 */
void trigger_config_codec(struct codec *codec, struct trigger_config *trigger);
