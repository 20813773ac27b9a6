/*
 * A small shop with a latency bug: now and then a checkout takes fifty times too long.
 *
 *	cc shop.c $(pkg-config --cflags --libs weft) -pthread -o shop
 *	weft record -o trace -- ./shop
 *	weft view trace
 *
 * Find the checkout with the long duration, and read what its thread did just before. With
 * --stay-open it serves orders until it is killed, like a server.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

enum payment { CARD, CASH, VOUCHER };

/* These few lines are all the set-up there is. They could as well be in a header. */
WEFT_ENUM_TYPE(payment, WEFT_LABEL("card", CARD), WEFT_LABEL("cash", CASH),
	       WEFT_LABEL("voucher", VOUCHER));
WEFT_EVENT(shop, order, WEFT_U64(id), WEFT_STRING(item), WEFT_F64(price), WEFT_ENUM(payment, paid));
WEFT_EVENT_AT(WEFT_WARNING, shop, cache_miss, WEFT_STRING(item));
WEFT_SPAN(shop, checkout, WEFT_U64(id));
WEFT_SPAN(stock, query, WEFT_STRING(item));

static const struct product {
	const char *name;
	double price;
	bool is_cached;
} products[] = {
	{ "tea", 4.5, true },
	{ "coffee", 6.25, true },
	{ "cocoa", 5.75, true },
	{ "saffron", 19.9, false },
};

enum { TILLS = 2, ORDERS_PER_TILL = 3 };

static bool stays_open;

static int query_stock(const struct product *product)
{
	/* A span that is ended by hand can carry a result. */
	struct weft_span query = weft_enter(stock, query, product->name);
	usleep(60000);
	int in_stock = 12;
	weft_exit_with(&query, in_stock);
	return in_stock;
}

static void checkout(uint64_t id)
{
	/* This span ends with the block, however the block is left. */
	weft_scope(shop, checkout, id);

	const struct product *product = &products[id % 4];
	if (!product->is_cached) {
		weft_trace(shop, cache_miss, product->name);
		if (!query_stock(product))
			return;
	}
	usleep(1000);
	/* While nobody is recording, this costs one comparison, and evaluates no argument. */
	weft_trace(shop, order, id, product->name, product->price, (enum payment)(id % 3));
}

static void *run_till(void *argument)
{
	int till = *(const int *)argument;
	char name[16];
	snprintf(name, sizeof(name), "till-%d", till);
	pthread_setname_np(pthread_self(), name);
	for (uint64_t order = 0; stays_open || order < ORDERS_PER_TILL; order++)
		checkout(order * TILLS + till);
	return NULL;
}

int main(int argc, char **argv)
{
	stays_open = argc > 1 && strcmp(argv[1], "--stay-open") == 0;
	if (stays_open)
		fputs("The shop is open.\n", stderr);
	weft_tracelog(WEFT_INFO, "opening %d tills", TILLS);
	pthread_t threads[TILLS];
	int numbers[TILLS];
	for (int till = 0; till < TILLS; till++) {
		numbers[till] = till;
		if (pthread_create(&threads[till], NULL, run_till, &numbers[till]) != 0)
			return 1;
	}
	for (int till = 0; till < TILLS; till++)
		pthread_join(threads[till], NULL);
	printf("The shop served %d orders.\n", TILLS * ORDERS_PER_TILL);
	return 0;
}
