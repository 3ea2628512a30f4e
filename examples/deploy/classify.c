/* Says which spiral each point is on, with the network that export_spiral.py has compiled. */
#include <stdio.h>
#include <stdlib.h>

#include "spiral.h"

int main(int argc, char **argv) {
    if (argc < 3 || argc % 2 == 0) {
        fprintf(stderr, "usage: %s X Y [X Y ...]\n", argv[0]);
        return 2;
    }
    int count = (argc - 1) / 2;
    float points[2 * count];
    for (int i = 0; i < 2 * count; i++) points[i] = strtof(argv[i + 1], NULL);

    spiral_result result;
    int status = spiral_run(points, count, &result);
    if (status != SPIRAL_OK) {
        fprintf(stderr, "status %d: %s\n", status, result.error);
        return 1;
    }
    for (int i = 0; i < count; i++) {
        int arm = (int)result.arm.data[i];
        float probability = result.probabilities.data[i * result.probabilities.shape[1] + arm];
        printf("(%g, %g) is on arm %d with probability %.2f\n", points[2 * i], points[2 * i + 1], arm, probability);
    }
    spiral_free(&result);
    return 0;
}
