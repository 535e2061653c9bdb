#pragma once
#include "board.h"

#define configCPU_CLOCK_HZ CLOCK_HZ
#define configTICK_RATE_HZ 100
#define configTICK_TYPE_WIDTH_IN_BITS TICK_TYPE_WIDTH_32_BITS
#define configUSE_PREEMPTION 1
#define configMAX_PRIORITIES 3
#define configMAX_SYSCALL_INTERRUPT_PRIORITY 0xA0
#define configUSE_MUTEXES 1
#define configUSE_IDLE_HOOK 1
#define configUSE_TICK_HOOK 0

/* Room for two plugins in service and one on trial. */
#define configTOTAL_HEAP_SIZE (80 * 1024)
#define configMINIMAL_STACK_SIZE 128
#define configCHECK_FOR_STACK_OVERFLOW 2
#define configASSERT(holds) ((holds) ? (void)0 : board_halt("assertion in " __FILE__))

#define INCLUDE_vTaskDelete 1
#define INCLUDE_vTaskSuspend 1
#define INCLUDE_uxTaskGetStackHighWaterMark 1
