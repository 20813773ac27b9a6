/* Reads the triggers that LTTng 2.15 and later put into a saved session. */
#pragma once

#include "base/strings.h"
#include "base/xml.h"

/*
 * For each <trigger> in `triggers`, adds to `lines` a line that trigger_config_from_line() accepts.
 * `triggers` may be NULL.
 */
struct error *saved_triggers_translate(struct xml_element *triggers, struct strings *lines);
