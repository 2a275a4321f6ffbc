// Three loops of known cost, and a timer for the real functions that shares no code with exegesis.
// Prints each function's cycles per element, on data in L1.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <x86intrin.h>

// SHIFT bytes before each function move its loop within a cache line, which can change its speed.
#define KEPT __attribute__((noipa, aligned(64), patchable_function_entry(SHIFT, SHIFT)))

KEPT uint64_t multiply(uint64_t x, uint64_t y, size_t n) {
    for (size_t i = 0; i < n; i++) x *= y;
    return x;
}

KEPT int sum(const int *a, size_t n) {
    int total = 0;
    for (size_t i = 0; i < n; i++) total += a[i];
    return total;
}

KEPT void *chase(void **p, size_t n) {
    while (n--) p = *p;
    return p;
}

enum { SHORT = 2048, LONG = 6144, NODES = 64, SAMPLES = 100, BATCHES = 201 };
static int numbers[LONG] __attribute__((aligned(64)));
static void *nodes[8 * NODES];

// n dependent additions take n cycles on every x86 core.
static void run_reference(size_t n) {
    uint64_t x = 1, y = 1;
    for (; n; n -= 32) __asm__ volatile(".rept 32; add %1, %0; .endr" : "+&r"(x) : "r"(y));
}
static void run_multiply(size_t n) { multiply(3, 5, n); }
static void run_sum(size_t n) { sum(numbers, n); }
static void run_chase(size_t n) { chase(nodes, n); }

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double ticks(void (*run)(size_t), size_t n) {
    _mm_lfence();
    uint64_t start = __rdtsc();
    _mm_lfence();
    run(n);
    _mm_lfence();
    return __rdtsc() - start;
}

// The mean of the fastest tenth, which leaves out interruptions and resolves less than a clock step.
static double fastest(double *samples) {
    qsort(samples, SAMPLES, sizeof *samples, ascending);
    double total = 0;
    for (int i = 0; i < SAMPLES / 10; i++) total += samples[i];
    return total / (SAMPLES / 10);
}

// The difference between a long and a short call cancels the call, the set-up and the last branch.
static double cycles_per_element(void (*run)(size_t)) {
    double batches[BATCHES], samples[4][SAMPLES];
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int i = 0; i < SAMPLES; i++)
            for (int kind = 0; kind < 4; kind++)
                samples[kind][i] = ticks(kind < 2 ? run : run_reference, kind % 2 ? LONG : SHORT);
        batches[batch] = (fastest(samples[1]) - fastest(samples[0])) / (fastest(samples[3]) - fastest(samples[2]));
    }
    qsort(batches, BATCHES, sizeof *batches, ascending);
    return batches[BATCHES / 2];
}

int main(void) {
    for (int i = 0; i < LONG; i++) numbers[i] = i;
    for (int i = 0; i < NODES; i++) nodes[8 * i] = &nodes[8 * ((5 * i + 1) % NODES)];
    printf("multiply %f\n", cycles_per_element(run_multiply));
    printf("sum %f\n", cycles_per_element(run_sum));
    printf("chase %f\n", cycles_per_element(run_chase));
}
