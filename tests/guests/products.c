#include <stdint.h>

int32_t halves(const int16_t *a, const int16_t *b, int n) {
    int32_t sum = 0;
    for (int i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}

int64_t wide(const int16_t *a, const int16_t *b, unsigned n) {
    int64_t sum = 0;
    while (n--) sum += *a++ * *b++;
    return sum;
}

int32_t convolution(const int16_t *a, const int16_t *b, int n) {
    int32_t sum = 0;
    for (int i = 0; i < n; i++) sum += a[i] * b[-i];
    return sum;
}

int32_t bytes(const int8_t *a, const int8_t *b, int n) {
    int32_t sum = 0;
    for (int i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}
