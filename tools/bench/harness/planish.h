#include "app.h"

static app_instance app;
static int32_t value;

#define SET_UP if (app_init(&app)) return 40
#define RUN app_call_run(&app, seed, &value) ? (_exit(41), 0) : value
