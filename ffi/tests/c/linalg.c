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

static void systems_are_solved(void) {
    dc_array a = SQUARE(4, 2, 2, 10), b = VECTOR(6, 12), l = dc_cholesky(a), parts[2];
    EQUALS(l, 2, 0, 1, 3);
    EQUALS(dc_solve(a, b), 1, 1);
    EQUALS(dc_cholesky_solve(l, b), 1, 1);
    EQUALS(dc_lstsq(a, b), 1, 1);
    EQUALS(dc_solve_lower(a, b), 1.5, 0.9);
    EQUALS(dc_solve_upper(a, b), 0.9, 1.2);
    EQUALS(dc_inv(l), 0.5, 0, -1.0 / 6, 1.0 / 3);
    EQUALS(dc_pinv(SQUARE(1, 1, 1, 1)), 0.25, 0.25, 0.25, 0.25);
    EQUALS(dc_det(a), 36);
    OK(dc_slogdet(SQUARE(0, 2, 3, 0), parts));
    EQUALS(parts[0], -1);
    EQUALS(parts[1], log(6));
    CARRIES(dc_solve(a, VECTOR(1, 2, 3)), DC_ERROR_SHAPE, "2 rows");
}

CALLBACK(root) {
    (void)payload;
    out[0] = dc_sqrt(in[0]);
    return DC_OK;
}

static void matrices_are_decomposed(void) {
    dc_array parts[3], a = SQUARE(5, 4, 4, 5);
    OK(dc_qr(SQUARE(3, 1, 4, 2), parts));
    EQUALS(parts[1], 5, 2.2, 0, 0.4);
    OK(dc_eigh(a, parts));
    EQUALS(parts[0], 1, 9);
    OK(dc_svd(SQUARE(0, 2, -3, 0), parts));
    EQUALS(parts[0], 0, 1, -1, 0);
    EQUALS(parts[1], 3, 2);
    EQUALS(dc_map_eigenvalues(a, FUNCTION(root, 1, 1)), 2, 1, 1, 2);
    CARRIES(dc_map_eigenvalues(a, FUNCTION(root, 1, 2)), DC_ERROR_ARGUMENT, "maps 1 arrays to 2");
    EQUALS(dc_matrix_rank(SQUARE(1, 2, 2, 4)), 1);
    EQUALS(dc_expm(SQUARE(0, 8, 0, 0)), 1, 8, 0, 1);
    EQUALS(dc_matrix_power(a, 2), 41, 40, 40, 41);
    EQUALS(dc_matrix_norm(SQUARE(1, 2, 3, -4), INFINITY), 7);
    EQUALS(dc_vector_norm(a, 1, DC_INTS(0), false), 9, 9);
}

void test_linalg(void) {
    RUN(triangles_and_diagonals_follow_their_offset);
    RUN(systems_are_solved);
    RUN(matrices_are_decomposed);
}
