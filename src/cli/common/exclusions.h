/* Refuses exclusions that leave nothing to trace. */
#pragma once

#include "control/config/rule_config.h"
#include "rule/rule.h"

/*
 * Refuses an exclusion that leaves nothing of its rule. Like LTTng, it judges only patterns whose
 * one star is at the end. Saved sessions are not checked, so that those with such a rule still
 * load.
 */
struct error *exclusions_check(const struct rule_config *rule);

/*
 * Returns an error if the exclusions leave nothing of any of `rules`, which must not be empty. A
 * script may well switch off one rule of several in that way, so one remaining rule is enough. A
 * rule for the kernel always passes here, as it is checked later against the kernel's events.
 */
struct error *exclusions_check_all(const struct rules *rules);
