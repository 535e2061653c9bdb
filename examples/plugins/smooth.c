/* Plugin 0 smooths the samples, and logs the level once in ten. */
#define EXPORT(name) __attribute__((export_name(#name))) name

__attribute__((import_module("env"), import_name("log"))) void log_value(const char *label, int length, int value);

int EXPORT(id)(void) { return 0; }
int EXPORT(version)(void) { return 1; }

void EXPORT(step)(int sample) {
    static float level;
    static unsigned count;
    level += ((float)sample - level) / 16;
    if (++count % 10 == 0) log_value("level", 5, (int)level);
}
