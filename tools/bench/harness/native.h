uint32_t run(void);

#define SET_UP
#define RUN run()
