#include "record/common/recorder_config.h"

#include "base/random.h"

void recorder_config_init(struct recorder_config *config, const struct recorder_options *options)
{
	*config = (struct recorder_config){
		.scope = options->scope.kind,
		.overwrites = options->output.form == OUTPUT_SNAPSHOTS && !options->discards,
		.blocks = options->block_ns != 0,
	};
	while (!config->id)
		random_fill(&config->id, sizeof(config->id));
	config->lineage = options->replaces ? options->lineage : config->id;
}
