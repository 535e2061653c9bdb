#include "heatshrink_decoder.h"
#include "heatshrink_encoder.h"
#include "support.h"

static uint8_t text[6144], packed[7000], back[sizeof text + 1];
static heatshrink_encoder encoder;
static heatshrink_decoder decoder;

uint32_t run(uint32_t seed) {
    fill_text(text, sizeof text, seed);
    size_t size = 0, back_size = 0, moved;
    heatshrink_encoder_reset(&encoder);
    for (size_t at = 0; at < sizeof text || heatshrink_encoder_finish(&encoder) == HSER_FINISH_MORE; size += moved) {
        if (at < sizeof text) {
            if (heatshrink_encoder_sink(&encoder, text + at, sizeof text - at, &moved) < 0) return 0;
            at += moved;
        }
        if (heatshrink_encoder_poll(&encoder, packed + size, sizeof packed - size, &moved) != HSER_POLL_EMPTY) return 0;
    }
    heatshrink_decoder_reset(&decoder);
    for (size_t at = 0; at < size; back_size += moved) {
        if (heatshrink_decoder_sink(&decoder, packed + at, size - at, &moved) < 0) return 0;
        at += moved;
        if (heatshrink_decoder_poll(&decoder, back + back_size, sizeof back - back_size, &moved) < 0) return 0;
    }
    return back_size == sizeof text ? mix(mix(0, packed, size), back, back_size) : 0;
}
