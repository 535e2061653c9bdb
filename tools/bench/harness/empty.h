/* No program: the size of this firmware is subtracted from every other's. */
volatile uint32_t nothing;

#define SET_UP
#define RUN nothing
