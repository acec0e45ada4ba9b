# `make` rebuilds the bundled ROM; `make ROM=/tmp/x.gb BUILD=/tmp/x` leaves this checkout alone.
# The committed bytes come from sdcc 4.2.0. After a change, put the new SHA-1 in lantern.yaml.
ROM ?= ../../scripts/rltrials_studies/gameboy/games/lantern.gb
BUILD ?= build

MODULES = boot main art screen maps world story battle
OBJECTS = $(MODULES:%=$(BUILD)/%.rel)

# Our own variables start at 0xC600, clear of the fixed addresses in ram.h.
# -yN leaves the console maker's logo out of the header.
$(ROM): $(OBJECTS)
	sdcc -msm83 --no-std-crt0 --code-loc 0x200 --data-loc 0xC600 $^ -o $(BUILD)/lantern.ihx
	makebin -Z -yN -yn LANTERNQUEST $(BUILD)/lantern.ihx $@

# The peephole optimiser of sdcc 4.2 silently miscompiles some stores to fixed addresses.
$(BUILD)/%.rel: %.c $(wildcard *.h) | $(BUILD)
	sdcc -msm83 --no-peep --Werror -c $< -o $@

$(BUILD)/%.rel: %.s | $(BUILD)
	sdasgb -o $@ $<

$(BUILD):
	mkdir -p $@
