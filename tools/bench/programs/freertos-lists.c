#include "FreeRTOS.h"
#include "list.h"
#include "support.h"

enum { TIMERS = 48, EXPIRIES = 2000 };

typedef struct {
    ListItem_t item;
    uint32_t id;
    uint8_t *message;
} timer;

void vTaskSuspendAll(void) {}
BaseType_t xTaskResumeAll(void) { return pdFALSE; }

/* As the kernel does with delayed tasks, timers wait in a sorted list and then queue. Each holds a block of the heap. */
static List_t waiting, ready;

static int start(timer *timer, TickType_t now, uint32_t *state) {
    if (!(timer->message = pvPortMalloc(8 + draw(state) % 200))) return 0;
    *timer->message = draw(state);
    listSET_LIST_ITEM_VALUE(&timer->item, now + 1 + draw(state) % 100);
    vListInsert(&waiting, &timer->item);
    return 1;
}

uint32_t run(uint32_t seed) {
    vListInitialise(&waiting);
    vListInitialise(&ready);
    for (int id = 0; id < TIMERS; id++) {
        timer *timer = pvPortMalloc(sizeof *timer);
        if (!timer) return 0;
        timer->id = id;
        vListInitialiseItem(&timer->item);
        listSET_LIST_ITEM_OWNER(&timer->item, timer);
        if (!start(timer, 0, &seed)) return 0;
    }
    uint32_t hash = 0;
    for (TickType_t now = 0, expiries = 0; expiries < EXPIRIES; now++) {
        while (listGET_ITEM_VALUE_OF_HEAD_ENTRY(&waiting) <= now) {
            ListItem_t *due = listGET_HEAD_ENTRY(&waiting);
            uxListRemove(due);
            vListInsertEnd(&ready, due);
        }
        for (; !listLIST_IS_EMPTY(&ready); expiries++) {
            timer *timer = listGET_OWNER_OF_HEAD_ENTRY(&ready);
            uxListRemove(&timer->item);
            hash = hash * 31 + timer->id + *timer->message;
            vPortFree(timer->message);
            if (!start(timer, now, &seed)) return 0;
        }
    }
    return hash;
}
