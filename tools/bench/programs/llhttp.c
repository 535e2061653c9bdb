#include "llhttp.h"
#include "support.h"

enum { REQUESTS = 100, SEGMENT = 96 };

static const char *const starts[] = {
    "GET /api/v1/sensors/7?unit=celsius&since=1700000000 HTTP/1.1\r\n", "GET /index.html HTTP/1.1\r\n",
    "POST /api/v1/config HTTP/1.1\r\n", "PUT /firmware/slot-b#resume HTTP/1.1\r\n",
};
static const char *const headers[] = {
    "Host: node-7.local:8080\r\n", "User-Agent: gateway/2.4 (linux; armv7)\r\n", "Accept: application/json, */*;q=0.5\r\n",
    "Connection: keep-alive\r\n", "Authorization: Bearer c2Vuc29yOm5vZGUtNw\r\n", "Cache-Control: no-cache\r\n",
    "Content-Type: text/plain\r\n", "If-None-Match: \"5d8c72a5\"\r\n",
};
static const char *const bodies[] = {
    "\r\n", "\r\n", "Content-Length: 21\r\n\r\ninterval=60&retries=3",
    "Transfer-Encoding: chunked\r\n\r\n10\r\n0123456789abcdef\r\n5\r\nfinal\r\n0\r\n\r\n",
};

static int on_span(llhttp_t *parser, const char *text, size_t length) {
    uint32_t *hash = parser->data;
    *hash = *hash * 31 + length + (length ? (uint8_t)*text : 0);
    return 0;
}

static int on_message(llhttp_t *parser) {
    uint32_t *hash = parser->data;
    *hash = *hash * 31 + llhttp_get_method(parser) + llhttp_should_keep_alive(parser);
    return 0;
}

static const llhttp_settings_t settings = {
    .on_url = on_span, .on_header_field = on_span, .on_header_value = on_span, .on_body = on_span,
    .on_message_complete = on_message,
};

static char stream[8][512];

uint32_t run(uint32_t seed) {
    size_t lengths[8];
    for (int i = 0; i < 8; i++) {
        int kind = draw(&seed) % 4;
        char *end = put_text(stream[i], starts[kind]);
        for (int header = 0; header < 8; header++)
            if (draw(&seed) % 4) end = put_text(end, headers[header]);
        lengths[i] = put_text(end, bodies[kind]) - stream[i];
    }
    uint32_t hash = 0;
    llhttp_t parser;
    llhttp_init(&parser, HTTP_REQUEST, &settings);
    parser.data = &hash;
    for (int request = 0; request < REQUESTS; request++) {
        int which = draw(&seed) % 8;
        for (size_t at = 0; at < lengths[which]; at += SEGMENT) {
            size_t rest = lengths[which] - at;
            if (llhttp_execute(&parser, stream[which] + at, rest < SEGMENT ? rest : SEGMENT) != HPE_OK) return 0;
        }
    }
    return hash;
}
