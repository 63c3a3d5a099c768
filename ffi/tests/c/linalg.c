// Linear algebra, against values worked out by hand.

#include <math.h>

#include "check.h"

#define SQUARE(...) dc_reshape(VECTOR(__VA_ARGS__), DC_INTS(2, 2))

static void triangles_and_diagonals_follow_their_offset(void) {
    dc_array x = SQUARE(1, 2, 3, 4);
    EQUALS(dc_tril(x, -1), 0, 0, 3, 0);
    EQUALS(dc_triu(x, 0), 1, 2, 0, 4);
    EQUALS(dc_diagonal(x, 0), 1, 4);
    EQUALS(dc_diag_embed(VECTOR(5), 1), 0, 5, 0, 0);
    EQUALS(dc_im(dc_adjoint(dc_with_im(x, x))), -1, -3, -2, -4);
}

void test_linalg(void) {
    RUN(triangles_and_diagonals_follow_their_offset);
}
