// Sorting, searching and shuffling, against values worked out by hand.

#include "check.h"

static void elements_are_put_in_order(void) {
    dc_array x = VECTOR(4, 1, 8, 2), parts[4];
    EQUALS(dc_sort(x, 0), 1, 2, 4, 8);
    EQUALS(dc_argsort(x, -1), 1, 3, 0, 2);
    EQUALS(dc_median(x, 0), 3);
    EQUALS(dc_quantile(x, 0, dc_scalar(0.75)), 5);
    EQUALS(dc_cummax(x, 0), 4, 4, 8, 8);
    EQUALS(dc_cummin(x, 0), 4, 1, 1, 1);
    OK(dc_top_k(x, 0, 2, parts));
    EQUALS(parts[0], 8, 4);
    EQUALS(parts[1], 2, 0);
    FAILS(dc_top_k(x, 0, 5, parts), DC_ERROR_ARGUMENT, "5 of the 4");
    OK(dc_unique(VECTOR(7, 2, 7), parts));
    EQUALS(dc_concat(parts, 4, 0), 2, 7, 1, 0, 1, 2, 1, 0, 1);
}

static void tables_are_searched(void) {
    dc_array table = VECTOR(0, 2, 2);
    EQUALS(dc_searchsorted(table, VECTOR(2, 5)), 1, 3);
    EQUALS(dc_searchsorted_right(table, VECTOR(2, -5)), 3, 0);
    EQUALS(dc_interp(VECTOR(0.5, 9), table, VECTOR(10, 20, 30)), 12.5, 30);
    EQUALS(dc_nonzero(table), 1, 2);
    EQUALS(dc_filter(VECTOR(5, 6, 7), dc_lt(table, dc_scalar(1))), 5);
}

static void draws_take_what_they_may(void) {
    dc_array key = dc_key_new(1), weights = VECTOR(0, 3, 0, 1);
    EQUALS(dc_sort(dc_random_permutation(key, 3, device), 0), 0, 1, 2);
    EQUALS(dc_random_choice(key, VECTOR(0, 3, 0), 2), 1, 1);
    EQUALS(dc_sort(dc_random_choice_distinct(key, weights, 2), 0), 1, 3);
}

void test_order(void) {
    RUN(elements_are_put_in_order);
    RUN(tables_are_searched);
    RUN(draws_take_what_they_may);
}
