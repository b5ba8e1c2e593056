# make [VARIANT=pwm] builds the firmware; make flash PORT=/dev/ttyACM0 also writes it to an Uno.
VARIANT ?= spi
BUILD ?= build
PORT ?= /dev/ttyACM0
FLAGS_pwm = -DPWM

$(BUILD)/$(VARIANT).elf: siggen_dac/firmware.c
	mkdir -p $(BUILD)
	avr-gcc -mmcu=atmega328p -DF_CPU=16000000UL -std=gnu11 -O2 -fno-strict-aliasing -Wall -Wextra -Werror $(FLAGS_$(VARIANT)) -o $@ $<

flash: $(BUILD)/$(VARIANT).elf
	avr-objcopy -O ihex -R .eeprom $< $(BUILD)/$(VARIANT).hex
	avrdude -p m328p -c arduino -P $(PORT) -U flash:w:$(BUILD)/$(VARIANT).hex

.PHONY: flash
