uint32_t run(uint32_t seed);

#define SET_UP
#define RUN run(seed)
