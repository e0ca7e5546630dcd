# The libFuzzer targets in tests/fuzz. Each run starts from the checked-in seeds and a fixed
# random seed. An input that fails is left in .build/fuzz/ as NAME-crash-*.

FUZZ_RUNS ?= 200000
FUZZ_SEED ?= 1
# A run that opens real sockets takes far longer, so such a fuzzer makes one in this many.
FUZZ_DIVISOR_frames := 20
FUZZ_DIVISOR_records := 40
# Lua frees late, so every run would seem to need a search for leaks. One is made at the exit.
FUZZ_FLAGS_records := -detect_leaks=0
FUZZERS := $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_SUPPORT := $(call objects,$(filter-out %_fuzz.c,$(wildcard tests/fuzz/*.c)))
.SECONDARY: $(FUZZ_SUPPORT) $(call objects,$(wildcard tests/fuzz/*_fuzz.c))

.PHONY: fuzz fuzzers $(FUZZERS:%=fuzz-%)
## fuzz: fuzz the parsers; FUZZ_RUNS and FUZZ_SEED vary the search, ONLY=NAME picks a fuzzer
fuzz:
	@$(MAKE) CC=clang SANITIZE=fuzzer-no-link,address,undefined BUILD=.build/fuzz fuzzers

fuzzers: $(addprefix fuzz-,$(or $(ONLY),$(FUZZERS),none-found))

$(FUZZERS:%=$(BUILD)/%_fuzz): $(BUILD)/%: $(BUILD)/obj/tests/fuzz/%.o $(FUZZ_SUPPORT) $(MODULE_OBJECTS)
	$(call say,LINK) $(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer -rdynamic $^ $(MODULE_LIBS) \
	  $$($(PKG_CONFIG) --libs lua5.4) -o $@

$(BUILD)/answers_fuzz: $(call objects,src/adapters/client/value.c)

$(FUZZERS:%=fuzz-%): fuzz-%: $(BUILD)/%_fuzz
	@rm -rf $(BUILD)/$*_corpus && mkdir $(BUILD)/$*_corpus
	@$< -seed=$(FUZZ_SEED) -runs=$$(($(FUZZ_RUNS) / $(or $(FUZZ_DIVISOR_$*),1))) \
	  -timeout=60 $(FUZZ_FLAGS_$*) -artifact_prefix=$(BUILD)/$*- \
	  $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) $(BUILD)/$*_corpus \
	  $(wildcard tests/fuzz/$*_corpus) >$(BUILD)/$*.log 2>&1 || { tail -n 80 $(BUILD)/$*.log; exit 1; }
	@echo "ok    $*: $$(grep '^Done' $(BUILD)/$*.log)"
