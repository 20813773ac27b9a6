#include "session/recording.h"

void recording_open_part(struct recording *recording)
{
	output_open_part(recording->output);
	namer_forget(&recording->namer);
}

void recording_close_part(struct recording *recording)
{
	namer_complete(&recording->namer);
	output_close_part(recording->output, recording->timebase.now);
}

void recording_mind_size(struct recording *recording)
{
	if (output_make_room(recording->output)) {
		recording_close_part(recording);
		recording_open_part(recording);
	}
}
