/* The start of every instance of an image. The members are private. */
typedef struct planish_prefix {
    planish_sealed context;
    const void *image;
    uint32_t stamp, callable, calls;
    planish_fuel fuel;
} planish_prefix;

#define PLANISH_PREFIX(instance) ((planish_prefix *)(void *)(instance))
