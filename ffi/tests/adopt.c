// A caller that starts MPI itself, and hands over its even or its odd ranks. With an argument, rank 2
// ends without its sum.

#include <dualcast.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Comm half;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);

    double sum = 0, expected = 0;
    for (int other = rank % 2; other < size; other += 2) expected += other;
    dc_array total;
    bool is_right = dc_world_adopt(MPI_Comm_c2f(half)) == DC_OK;
    if (argc == 1 || rank != 2) {
        is_right = is_right && dc_world_sum(DC_ARRAYS(dc_scalar(rank)), &total) == DC_OK &&
                   dc_item(total, &sum) == DC_OK && sum == expected;
    }
    if (!is_right) fprintf(stderr, "the sum is %g, not %g: %s\n", sum, expected, dc_message());
    MPI_Comm_free(&half);
    MPI_Finalize();
    return !is_right;
}
