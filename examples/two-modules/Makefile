# `make run` builds the firmware and boots it on QEMU. CMakeLists.txt builds the same one.
PLANISH ?= planish
CLANG ?= clang-19
BUILD ?= build

CC = arm-none-eabi-gcc
CFLAGS = -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard -std=gnu99 -O2 -Wall -Wextra -pedantic
LDFLAGS = -T ../firmware/board.ld -nostartfiles --specs=nano.specs --specs=rdimon.specs -Wl,--gc-sections
OBJECTS = $(BUILD)/filter.o $(BUILD)/crc.o

$(BUILD)/firmware.elf: main.c ../firmware/start.c $(OBJECTS) $(OBJECTS:.o=.h) ../firmware/board.ld
	$(CC) $(CFLAGS) -I$(BUILD) $(LDFLAGS) $(filter %.c %.o,$^) -o $@

# One run of planish writes both files, which `&:` tells make (since 4.3).
$(BUILD)/filter.o $(BUILD)/filter.h &: $(BUILD)/filter.wasm
	$(PLANISH) compile $< --target cortex-m4f --memory 2K -o $(BUILD)/filter.o

$(BUILD)/crc.o $(BUILD)/crc.h &: crc.wat | $(BUILD)
	$(PLANISH) compile $< --target cortex-m4f -o $(BUILD)/crc.o

# clang's own choice is a stack of 64 KiB.
$(BUILD)/filter.wasm: filter.c | $(BUILD)
	$(CLANG) --target=wasm32 -O2 -nostdlib -Wl,--no-entry,-z,stack-size=512 $< -o $@

$(BUILD):
	mkdir -p $@

.PHONY: run
run: $(BUILD)/firmware.elf
	qemu-system-arm -M mps2-an386 -display none -serial none -monitor none -nic none \
	  -semihosting-config enable=on,target=native -kernel $<
