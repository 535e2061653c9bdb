/* What a port to another board replaces, with board.c and board.ld. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define CLOCK_HZ 25000000

typedef enum { CONSOLE, LINK } uart;
void uart_put(uart to, char byte);

/* The firmware defines this. The link's interrupt calls it with each byte. */
void link_received(char byte);

/* After either, the core reads and fetches the new bytes. Programming can only clear bits. */
void flash_erase(const void *start, size_t length);
void flash_program(const void *start, const void *bytes, size_t length);

void board_start(void);
_Noreturn void board_reset(void);
_Noreturn void board_halt(const char *reason);
