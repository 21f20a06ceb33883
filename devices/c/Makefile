# make          the example, over libmosquitto
# make headers  only the field numbers, for a firmware's own build
# make size     an image for Cortex-M, and its size; needs NANOPB_DIR

BUILD ?= build
PROTOS ?= ../../protos
# The directory of nanopb's pb_*.c and headers. Without it, the system's library is linked.
NANOPB_DIR ?=
CFLAGS ?= -O2 -g
CROSS ?= arm-none-eabi-
CPU ?= cortex-m4
# Another main() for the example's board, and what it links.
MAIN ?= example/main.c
LDLIBS ?= -lmosquitto

STRICT := -std=c99 -Wall -Wextra -pedantic -Werror -DPB_C99_STATIC_ASSERT
SCHEMAS := $(addprefix $(PROTOS)/,envelope.proto node.proto containers.proto streams.proto peripherals.proto)
GENERATED := $(BUILD)/generated
NANOPB := $(if $(NANOPB_DIR),$(addprefix $(NANOPB_DIR)/,pb_common.c pb_decode.c pb_encode.c))
SOURCES := $(wildcard src/*.c) example/board.c $(NANOPB)
INPUTS := $(SOURCES) $(wildcard include/*.h src/*.h example/*.h) $(GENERATED)/envelope.pb.h Makefile
INCLUDES := -Iinclude -Iexample -I$(GENERATED) $(addprefix -I,$(NANOPB_DIR))

.PHONY: headers size clean

$(BUILD)/example: $(MAIN) $(INPUTS)
	$(CC) $(STRICT) $(CPPFLAGS) $(CFLAGS) $(INCLUDES) $(MAIN) $(SOURCES) -o $@ \
	  $(LDFLAGS) $(LDLIBS) $(if $(NANOPB),,-lprotobuf-nanopb)

headers: $(GENERATED)/envelope.pb.h

# Only the headers' constants are used: the generated .c files are not compiled.
$(GENERATED)/envelope.pb.h: $(SCHEMAS)
	mkdir -p $(GENERATED)
	protoc -I$(PROTOS) --nanopb_out=$(GENERATED) $(SCHEMAS)

size: $(BUILD)/$(CPU).elf
	$(CROSS)size $<

$(BUILD)/$(CPU).elf: size/main.c $(INPUTS)
	$(if $(NANOPB),,$(error Set NANOPB_DIR to the directory of nanopb's sources))
	$(CROSS)gcc $(STRICT) $(CPPFLAGS) -mcpu=$(CPU) -mthumb -Os -DPB_BUFFER_ONLY -DPB_NO_ERRMSG $(INCLUDES) \
	  -ffunction-sections -fdata-sections size/main.c $(SOURCES) -o $@ \
	  --specs=nano.specs -nostartfiles -Wl,--gc-sections,--entry=main

clean:
	rm -rf $(BUILD)
