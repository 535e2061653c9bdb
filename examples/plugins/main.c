/* The updater's task, which serves the link. The sender waits for the reply to each line, so flash may take its time.
 *
 *     sync WORD      is echoed, so that a sender can skip the replies to an earlier one
 *     begin ID       erases that plugin's spare slot
 *     data BASE64    adds up to 96 bytes to it
 *     end            tries the image, and puts it in service
 *     status, reset
 *
 * The others' replies end with the line "ok" or "refused: REASON". Ctrl-C drops a partial line. A transfer that is cut holds
 * only the spare slot, and the next `begin` starts afresh, so the device needs no timeout. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "firmware.h"
#include "queue.h"
#include "semphr.h"

enum { LINE_BYTES = sizeof "data " + 128, CTRL_C = 3, UPDATER_STACK_BYTES = 4096 };

static QueueHandle_t lines;
static SemaphoreHandle_t locks[2];

void print(uart to, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    xSemaphoreTake(locks[to], portMAX_DELAY);
    for (; *format; format++) {
        char digits[12] = {*format};
        const char *text = digits;
        if (*format == '%' && *++format == 's') text = va_arg(arguments, const char *);
        else if (digits[0] == '%') itoa(va_arg(arguments, int), digits, 10);
        while (*text) uart_put(to, *text++);
    }
    xSemaphoreGive(locks[to]);
    va_end(arguments);
}

/* What is lost from a line that is too long, or to a full queue, shows in the image's checksum. */
void link_received(char byte) {
    static char line[LINE_BYTES];
    static size_t length;
    BaseType_t must_yield = pdFALSE;
    if (byte == '\n' || byte == '\r' || byte == CTRL_C) {
        line[length] = 0;
        if (length && byte != CTRL_C) xQueueSendFromISR(lines, line, &must_yield);
        length = 0;
    } else if (length < sizeof line - 1) {
        line[length++] = byte;
    }
    portYIELD_FROM_ISR(must_yield);
}

static const char *write_base64(const char *text) {
    static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t bytes[LINE_BYTES];
    size_t length = 0;
    for (uint32_t bits = 0, count = 0; *text && *text != '='; text++) {
        const char *digit = strchr(alphabet, *text);
        if (!digit) return "that is not base64";
        bits = bits << 6 | (uint32_t)(digit - alphabet);
        if ((count += 6) >= 8) bytes[length++] = (uint8_t)(bits >> (count -= 8));
    }
    return update_write(bytes, length);
}

static void serve(const char *line) {
    const char *refusal = NULL;
    if (!strncmp(line, "sync ", 5)) {
        print(LINK, "%s\n", line);
        return;
    }
    if (!strncmp(line, "begin ", 6)) refusal = update_begin(strlen(line) == 7 ? line[6] - '0' : -1);
    else if (!strncmp(line, "data ", 5)) refusal = write_base64(line + 5);
    else if (!strcmp(line, "end")) refusal = update_end();
    else if (!strcmp(line, "status")) update_print_status();
    else if (!strcmp(line, "reset")) board_reset();
    else refusal = "there is no such command";
    if (refusal) print(LINK, "refused: %s\n", refusal);
    else print(LINK, "ok\n");
}

static void updater(void *unused) {
    (void)unused;
    board_start();
    update_boot();
    print(LINK, "ok\n"); /* the reply to a reset */
    for (char line[LINE_BYTES];;) {
        if (xQueueReceive(lines, line, portMAX_DELAY)) serve(line);
    }
}

int main(void) {
    lines = xQueueCreate(4, LINE_BYTES);
    locks[CONSOLE] = xSemaphoreCreateMutex();
    locks[LINK] = xSemaphoreCreateMutex();
    /* Signatures are checked on this stack, and below the plugins' priority so that they keep time. */
    size_t words = UPDATER_STACK_BYTES / sizeof(StackType_t);
    if (xTaskCreate(updater, "updater", words, NULL, UPDATER_PRIORITY, NULL) == pdPASS) vTaskStartScheduler();
}
