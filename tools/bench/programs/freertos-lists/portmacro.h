/* A port with no scheduler, which has the types of the Cortex-M ports. */
typedef uint32_t StackType_t, TickType_t, UBaseType_t;
typedef int32_t BaseType_t;

#define portMAX_DELAY 0xffffffffu
#define portBYTE_ALIGNMENT 8
#define portPOINTER_SIZE_TYPE uintptr_t
#define portENTER_CRITICAL()
#define portEXIT_CRITICAL()
