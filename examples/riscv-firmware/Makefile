# `make run` builds the firmware and boots it on QEMU. It needs no C library.
PLANISH ?= cargo run --quiet --release --bin planish --
BUILD ?= build

CC = clang-19
CFLAGS = --target=riscv32-unknown-elf -march=rv32imc -mabi=ilp32 -ffreestanding -O2 -Wall -Wextra -pedantic
LDFLAGS = -fuse-ld=lld -T board.ld -nostdlib -Wl,--gc-sections

$(BUILD)/firmware.elf: main.c start.c start.h $(BUILD)/app.o board.ld
	$(CC) $(CFLAGS) -I$(BUILD) $(LDFLAGS) main.c start.c $(BUILD)/app.o -o $@

# This writes app.h too. The guest is that of the Cortex-M example.
$(BUILD)/app.o: ../firmware/app.wat
	mkdir -p $(BUILD)
	$(PLANISH) compile $< --target rv32imc --memory 4K -o $@

.PHONY: run
run: $(BUILD)/firmware.elf
	qemu-system-riscv32 -M virt -bios none -display none -serial stdio -monitor none -nic none -kernel $<
