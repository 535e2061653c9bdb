/* Each of these crosses between the host and crossings.wat TRIPS times. */

static app_instance app;
static int32_t value;

#ifdef WAITS
static int is_ready;
planish_trap app_import_host_tell(app_instance *instance, int32_t number) { return (is_ready ^= 1) ? PLANISH_SUSPENDED : 0; }
#else
planish_trap app_import_host_tell(app_instance *instance, int32_t number) { return 0; }
#endif

planish_trap app_import_host_ask(app_instance *instance, int32_t number, int32_t *answer) { return *answer = number, 0; }

static inline planish_trap tell(void) { return app_call_tell(&app, TRIPS, &value); }
static inline planish_trap ask(void) { return app_call_ask(&app, TRIPS, &value); }

static inline planish_trap call(void) {
    planish_trap trap = 0;
    for (int32_t trip = 0; trip < TRIPS && !trap; trip++) trap = app_call_once(&app, trip, &value);
    return trap;
}

#ifdef WAITS
static inline planish_trap resume(void) {
    planish_trap trap = tell();
    while (trap == PLANISH_SUSPENDED) trap = app_resume(&app);
    return trap;
}
#endif

#define SET_UP if (app_init(&app)) return 40
#define RUN CROSSING() ? (_exit(41), 0) : value
