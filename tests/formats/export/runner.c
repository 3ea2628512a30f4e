/* Calls exports for the tests, on this processor or under qemu. in_c.py is the other end of its pipes. */
#define _DEFAULT_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 65536, MOST = 64, MESSAGE = 512 };
#define EIGHT(i) a[i], a[i + 1], a[i + 2], a[i + 3], a[i + 4], a[i + 5], a[i + 6], a[i + 7]
#define SIXTEEN(i) EIGHT(i), EIGHT(i + 8)
#define FOUR int64_t, int64_t, int64_t, int64_t
#define WORDS FOUR, FOUR, FOUR, FOUR
/* Every parameter is a word, and both ABIs let a caller pass more than are used. */
typedef int Run(WORDS, WORDS, WORDS, WORDS);

static void take(void *target, size_t size) {
    if (fread(target, 1, size, stdin) != size) exit(0);
}

static int64_t word(void) {
    int64_t value;
    take(&value, 8);
    return value;
}

/* Reads bytes that end where the memory ends, so that reading past them is a crash. */
static char *block(int64_t size) {
    size_t room = (size / PAGE + 1) * PAGE;
    char *start = mmap(NULL, room + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    take(start + room - size, size);
    mprotect(start, room, PROT_READ);
    mprotect(start + room, PAGE, PROT_NONE);
    return start + room - size;
}

int main(void) {
    for (;;) {
        void *library = dlopen(block(word()), RTLD_NOW);
        if (!library) return fprintf(stderr, "%s\n", dlerror());
        int64_t a[MOST] = {0}, result[1024], count = word();
        if (count >= MOST) return fprintf(stderr, "too many arguments\n");
        for (int i = 0; i < count; i++) {
            int64_t size = word();
            a[i] = size < 0 ? word() : (int64_t)block(size);
        }
        a[count] = (int64_t)result;
        Run *run = (Run *)dlsym(library, "model_run");
        int64_t status = run(SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48));
        fwrite(&status, 8, 1, stdout);
        int64_t *place = result;
        for (count = word(); count; count--) {
            int64_t rank = word(), size = word();
            for (int axis = 1; axis <= rank; axis++) size *= place[axis];
            if (!status) fwrite(place + 1, 8, rank, stdout), fwrite((void *)place[0], 1, size, stdout);
            place += 1 + rank;
        }
        fwrite(place, 1, MESSAGE, stdout);
        fflush(stdout);
        ((void (*)(void *))dlsym(library, "model_free"))(result);
    }
}
