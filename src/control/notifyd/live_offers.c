#include "control/notifyd/live_offers.h"

#include "base/file.h"
#include "control/ipc/endpoint.h"

/* The file holds the path, the period in decimal, and the address, each followed by a NUL. */
#define OFFER_FILE "offer"

struct error *live_offer_store(const struct live_offer *offer)
{
	scoped_text struct text contents = { 0 };
	text_printf(&contents, "%s%c%u%c%s%c", offer->path, 0, offer->period, 0, offer->address, 0);
	scoped_fd int fd = endpoint_open(offer->session);
	int code = fd < 0 ? -fd : file_replace(fd, OFFER_FILE, &contents);
	return code ? error_os(code, "cannot note that session '%s' is live", offer->session) :
		      NULL;
}

bool live_offer_load(char *session, struct text *storage, struct live_offer *ret)
{
	scoped_fd int fd = endpoint_open(session);
	if (endpoint_state(fd) != ENDPOINT_ALIVE || file_read(fd, OFFER_FILE, MIB, storage))
		return false;
	const char *contents = text_string(storage);
	struct cursor in = cursor_over(contents, storage->length);
	const char *path = cursor_string(&in), *period = cursor_string(&in),
		   *address = cursor_string(&in);
	if (in.failed)
		return false;
	*ret = (struct live_offer){ session, (char *)path, strtoul(period, NULL, 10),
				    (char *)address };
	return true;
}
