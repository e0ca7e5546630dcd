# Gives the build folder the layout of an installed prefix, so that scenarios/programs finds the C
# library in the same way in both.

all: $(BUILD)/include/ranklab.h $(BUILD)/lib/pkgconfig/ranklab.pc

$(BUILD)/include/ranklab.h: src/transport/ranklab.h
	$(call say,COPY) cp $< $@

# A program that links a sanitized library needs the sanitizer too.
$(BUILD)/lib/pkgconfig/ranklab.pc: src/make/ranklab.pc.in $(wildcard *.rockspec)
	$(call say,WRITE) sed 's/@VERSION@/$(VERSION)/; s/^Libs:.*/& $(SANITIZE_FLAGS)/' $< >$@
