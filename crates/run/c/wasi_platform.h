/* What WASI needs of a platform beyond the driver's own. It has a file apart from the glue, where the names of the C
 * library could clash with a module's. */
#include <stdint.h>

enum {
    WASI_SUCCESS = 0,
    WASI_AGAIN = 6,
    WASI_BADF = 8,
    WASI_CONNRESET = 15,
    WASI_DQUOT = 19,
    WASI_FAULT = 21,
    WASI_FBIG = 22,
    WASI_INVAL = 28,
    WASI_IO = 29,
    WASI_ISDIR = 31,
    WASI_NOSPC = 51,
    WASI_NOTDIR = 54,
    WASI_NOTSOCK = 57,
    WASI_NOTSUP = 58,
    WASI_PIPE = 64,
    WASI_SPIPE = 70,
};

enum { WASI_STREAMS = 3 };

struct wasi_readiness {
    uint8_t is_awaited, is_ready, has_hung_up, has_failed;
    uint32_t bytes; /* that can be read */
};

/* If this is 0, every stream is reported as ready. */
extern const int wasi_can_poll;

/* Waits for stream 0 to be readable or another to be writable, for at most so long. It may return early. */
void wasi_wait(struct wasi_readiness streams[WASI_STREAMS], uint64_t nanoseconds);

/* Why `platform_stream` has just failed. */
int32_t wasi_stream_errno(void);
