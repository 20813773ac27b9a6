#include "control/ipc/tcp.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

struct error *tcp_resolve(const char *address, struct sockaddr_storage *ret)
{
	const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
	bool is_bracketed = colon && *address == '[' && colon[-1] == ']';
	scoped_free char *host =
		colon ? xstrndup(address + is_bracketed, colon - address - 2L * is_bracketed) :
			xstrdup("127.0.0.1");
	char *end;
	unsigned long number = strtoul(port, &end, 10);
	struct addrinfo *found;
	// Babeltrace speaks only IPv4.
	struct addrinfo hints = { .ai_family = is_bracketed ? AF_INET6 : AF_INET,
				  .ai_socktype = SOCK_STREAM };
	if (*end || !number || number > UINT16_MAX || getaddrinfo(host, port, &hints, &found) != 0)
		return error_usage("'%s' is not an address to listen at; write [HOST:]PORT",
				   address);
	*ret = (struct sockaddr_storage){ 0 };
	memcpy(ret, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return NULL;
}

bool tcp_is_loopback(const struct sockaddr_storage *address)
{
	return address->ss_family == AF_INET ?
		       ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
			       IN_LOOPBACKNET :
		       IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

int tcp_listen(const struct sockaddr_storage *address)
{
	scoped_fd int fd =
		socket(address->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    (address->ss_family == AF_INET6 &&
	     setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 1 }, sizeof(int)) < 0) ||
	    bind(fd, (const void *)address, sizeof(*address)) < 0 || listen(fd, SOMAXCONN) < 0)
		return -errno;
	return take_fd(&fd);
}

/* Appends an address in the form that /proc/net/tcp has, or /proc/net/tcp6 with `as_ipv6`. */
static void put_address(struct text *out, const struct sockaddr_storage *address, bool as_ipv6)
{
	struct sockaddr_in ipv4;
	memcpy(&ipv4, address, sizeof(ipv4));
	uint32_t words[4] = { 0, 0, htonl(0xffff), ipv4.sin_addr.s_addr };
	if (address->ss_family == AF_INET6)
		memcpy(words, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof(words));
	for (size_t i = as_ipv6 ? 0 : 3; i < COUNT_OF(words); i++)
		text_printf(out, "%08X", words[i]);
	text_printf(out, ":%04X ", ntohs(ipv4.sin_port));
}

static bool search_table(const char *path, const char *addresses, uid_t *ret)
{
	enum { OWNER = 4, INODE = 6, WORDS };
	FILE *table = fopen(path, "re");
	bool found = false;
	for (char line[512]; table && !found && fgets(line, sizeof(line), table);) {
		char *rest = strstr(line, addresses), *words[WORDS] = { 0 };
		rest = rest ? rest + strlen(addresses) : NULL;
		for (int i = 0; rest && i < WORDS; i++) {
			rest += strspn(rest, " ");
			words[i] = strsep(&rest, " ");
		}
		// A closed socket has no inode, and is listed as if root owned it.
		found = words[INODE] && strtoull(words[INODE], NULL, 10);
		*ret = found ? strtoul(words[OWNER], NULL, 10) : 0;
	}
	if (table)
		fclose(table);
	return found;
}

bool tcp_find_peer(int fd, uid_t *ret)
{
	struct sockaddr_storage peer = { 0 }, local = { 0 };
	if (getpeername(fd, (void *)&peer, &(socklen_t){ sizeof(peer) }) < 0 ||
	    getsockname(fd, (void *)&local, &(socklen_t){ sizeof(local) }) < 0)
		return false;
	for (int as_ipv6 = local.ss_family == AF_INET6; as_ipv6 <= 1; as_ipv6++) {
		scoped_text struct text addresses = { 0 };
		text_puts(&addresses, ": ");
		put_address(&addresses, &peer, as_ipv6);
		put_address(&addresses, &local, as_ipv6);
		if (search_table(as_ipv6 ? "/proc/net/tcp6" : "/proc/net/tcp",
				 text_string(&addresses), ret))
			return true;
	}
	return false;
}
