/* No program: the size of this firmware is subtracted from every other's. */
#define SET_UP
#define RUN seed
