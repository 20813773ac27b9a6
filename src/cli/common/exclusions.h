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
 * Refuses the rules of a command line, of which there must be one at least, if every one of them is
 * wholly excluded. A script may well switch off one rule of several in that way. Rules for the
 * kernel are judged later, by the events that it has.
 */
struct error *exclusions_check_all(const struct rules *rules);
