/* What the three parts of the firmware share. A function that returns text gives NULL, or the reason for a refusal. */
#pragma once
#include <stdbool.h>

#include "FreeRTOS.h"
#include "board.h"
#include "plugin.h"
#include "task.h"

enum { PLUGINS = 2, UPDATER_PRIORITY = 1, PLUGIN_PRIORITY = 2 };

/* main.c: the link and the console. The formats are %s and %d. */
void print(uart to, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* update.c: two slots for each plugin. Only the updater's task calls these. */
void update_boot(void);
const char *update_begin(int id);
const char *update_write(const uint8_t *bytes, size_t length);
const char *update_end(void);
void update_print_status(void);

/* runner.c: an instance and the task that calls it. Only the updater's task calls these too. */
typedef struct {
    plugin_image image;
    plugin_instance *instance;
    TaskHandle_t task, updater; /* `task` is NULL unless it runs */
    int id;
    int32_t version;
    const char *verdict;
    unsigned steps, traps, logs;
    volatile bool on_trial, must_stop;
} runner;

/* Puts an image in service that has passed its trial before. */
const char *runner_start(runner *r, int id, const void *bytes, size_t length);
/* Tries an image. If it passes, `version` is its own, and it waits for runner_release. */
const char *runner_try(runner *r, int id, const void *bytes, size_t length, int32_t newer_than);
void runner_release(runner *r);
/* After this, nothing runs from the image's bytes. */
void runner_stop(runner *r);
