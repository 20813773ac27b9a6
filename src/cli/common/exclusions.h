/* Refuses exclusions that leave nothing to trace. */
#pragma once

#include "control/config/rule_config.h"
#include "rule/rule.h"

/*
 * Returns an error if an exclusion removes every event that `rule` selects. Like LTTng, it judges
 * only patterns whose one star is at the end. Saved sessions are not checked, so that those with
 * such a rule still load.
 */
struct error *exclusions_check(const struct rule_config *rule);

/*
 * Returns an error if every one of `rules` has all its events excluded. There must be at least one
 * rule. A script may well switch off one rule of several by an exclusion, so one remaining rule is
 * enough. A rule for the kernel always counts as remaining, as it is checked later against the
 * kernel's events.
 */
struct error *exclusions_check_all(const struct rules *rules);
