# `make run` builds the firmware and boots it on QEMU.
PLANISH ?= cargo run --quiet --release --bin planish --
BUILD ?= build

CC = arm-none-eabi-gcc
CFLAGS = -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard -O2 -Wall -Wextra -pedantic
LDFLAGS = -T board.ld -nostartfiles --specs=nano.specs --specs=rdimon.specs -Wl,--gc-sections

$(BUILD)/firmware.elf: main.c start.c $(BUILD)/app.o board.ld
	$(CC) $(CFLAGS) -I$(BUILD) $(LDFLAGS) main.c start.c $(BUILD)/app.o -o $@

# This writes app.h too. The guest declares 64 KiB of memory, and needs only the first 4.
$(BUILD)/app.o: app.wat
	mkdir -p $(BUILD)
	$(PLANISH) compile app.wat --target cortex-m4f --memory 4K -o $@

.PHONY: run
run: $(BUILD)/firmware.elf
	qemu-system-arm -M mps2-an386 -display none -serial none -monitor none -nic none \
	  -semihosting-config enable=on,target=native -kernel $<
