/* Calls two exports from several threads, and with bad arguments. It prints the line of a failed claim. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "counter.h"
#include "product.h"

#define CLAIM(holds) ((holds) ? (void)0 : (printf("line %d\n", __LINE__), exit(1)))
enum { THREADS = 4, CALLS = 200, ROWS = 96, DEPTH = 128 };

static void *work(void *number) {
    float value = (float)(intptr_t)number, *x = (float *)malloc(sizeof(float) * ROWS * DEPTH);
    for (int i = 0; i < ROWS * DEPTH; i++) x[i] = value;
    for (int call = 0; call < CALLS; call++) {
        product_result p;
        counter_result c;
        int32_t step = 1, rows = 1 + call % ROWS;
        CLAIM(product_run(x, rows, &p) == PRODUCT_OK && counter_run(&step, &c) == COUNTER_OK);
        CLAIM(p.first.shape[0] == rows && p.first.shape[1] == DEPTH);
        for (int i = 0; i < rows * DEPTH; i++) CLAIM(p.first.data[i] == value * DEPTH && p.again.data[i] == value * DEPTH);
        product_free(&p);
        product_free(&p);
        counter_free(&c);
    }
    free(x);
    return NULL;
}

static int64_t count_after(int32_t step, int status) {
    counter_result c;
    CLAIM(counter_run(&step, &c) == status);
    int64_t count = status ? -1 : *c.output_0.data;
    counter_free(&c);
    return count;
}

int main(void) {
    pthread_t threads[THREADS];
    product_set_threads(3);
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)(i + 1));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);

    CLAIM(count_after(0, COUNTER_OK) == 10 + THREADS * CALLS);
    counter_reset();
    count_after(-3, COUNTER_INVALID_ARGUMENT);
    CLAIM(count_after(0, COUNTER_OK) == 7);

    product_result p;
    float x[DEPTH] = {0};
    CLAIM(product_run(x, -1, &p) == PRODUCT_INVALID_ARGUMENT && strstr(p.error, "cannot be -1") && !p.first.data);
    CLAIM(product_run(x, (int64_t)1 << 39, &p) == PRODUCT_INVALID_ARGUMENT && strstr(p.error, "too large"));
    CLAIM(product_run(NULL, 1, &p) == PRODUCT_INVALID_ARGUMENT && strstr(p.error, "is NULL"));
    CLAIM(product_run(x, 1, NULL) == PRODUCT_INVALID_ARGUMENT);
    CLAIM(product_run(NULL, 0, &p) == PRODUCT_OK && p.first.shape[0] == 0 && !p.error[0]);
    product_free(&p);
    product_free(NULL);
    puts("fine");
    return 0;
}
