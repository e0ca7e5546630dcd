# The benchmarks. tests/bench/run.lua runs the rows; these rules build their programs.

# A program whose library is missing is not built, and the rows that need it say so. Another file
# can add a program as a prerequisite of `bench`.
BENCH_PROGRAMS := $(BUILD)/bench/transport_bench $(BUILD)/bench/floor_bench \
  $(BUILD)/bench/usage_bench $(BUILD)/bench/round_trip_bench
FIRST_RELEASE := d20cb41
ifneq ($(filter bench,$(MAKECMDGOALS)),)
BENCH_PROGRAMS += $(if $(shell $(PKG_CONFIG) --exists ompi-c && echo y),$(BUILD)/bench/mpi_bench)
BENCH_PROGRAMS += $(foreach mpi,mpich ompi-c, \
  $(if $(shell $(PKG_CONFIG) --exists $(mpi) && echo y),$(BUILD)/bench/ranks_$(mpi)))
BENCH_PROGRAMS += $(if $(shell $(PKG_CONFIG) --exists simgrid && echo y),$(BUILD)/bench/simgrid_bench)
BENCH_PROGRAMS += $(if $(shell command -v spin), \
  $(BUILD)/bench/spin_senders_13/pan $(BUILD)/bench/spin_commit_6/pan)
BENCH_PROGRAMS += $(if $(shell git cat-file -t $(FIRST_RELEASE) 2>/dev/null), \
  $(BUILD)/bench/released/.build/bin/ranklab)
endif
.SECONDARY: $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/bench/*_bench.c))

$(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.o $(BUILD)/lib/libranklab.a
	$(call say,LINK) $(CC) $(ALL_LDFLAGS) $^ $(LIBS) -o $@

$(BUILD)/bench/mpi_bench: tests/bench/mpi_bench.c tests/bench/pair.h $(BUILD)/flags
	$(call say,CC) $(CC) $(ALL_CFLAGS) $$($(PKG_CONFIG) --cflags ompi-c) $< $(ALL_LDFLAGS) \
	  $$($(PKG_CONFIG) --libs ompi-c) -o $@

$(BUILD)/bench/ranks_%: tests/bench/mpi_ranks.c $(BUILD)/flags
	$(call say,CC) $(CC) $(ALL_CFLAGS) $$($(PKG_CONFIG) --cflags $*) $< $(ALL_LDFLAGS) \
	  -Wl,--as-needed $$($(PKG_CONFIG) --libs $*) -o $@

$(BUILD)/bench/simgrid_bench: tests/bench/simgrid_bench.cpp
	$(call say,CXX) $(CXX) -std=c++17 -O2 -Wall -Wextra $< \
	  $$($(PKG_CONFIG) --cflags --libs simgrid) -o $@

# spin_MODEL_SIZE. A model takes the arms of its receiving loop from arms.h.
$(BUILD)/bench/spin_%/pan: $(wildcard tests/bench/*.pml)
	$(call say,SPIN) set -- $(subst _, ,$*) && cp tests/bench/$$1.pml $(@D) && cd $(@D) && \
	  seq -f 'FROM(%g)' 0 $$(($$2 - 1)) >arms.h && spin -DN=$$2 -a $$1.pml && \
	  $(CC) -O2 -w -DSAFETY -DMEMLIM=4000 pan.c -o pan

$(BUILD)/bench/released/.build/bin/ranklab:
	@mkdir -p $(BUILD)/bench/released && git archive $(FIRST_RELEASE) | tar -xC $(BUILD)/bench/released
	@$(MAKE) -C $(BUILD)/bench/released BUILD=.build all

.PHONY: bench
## bench: time ranklab beside its peers; ONLY=TEXT picks rows, ROUNDS=N sets the runs of each
bench: all $(BENCH_PROGRAMS)
	@RANKLAB_BUILD=$(call quote,$(BUILD_PATH)) TORCH_PYTHON=$(call quote,$(TORCH_PYTHON)) \
	  $(LUA) tests/bench/run.lua \
	  $(if $(ROUNDS),--rounds $(call quote,$(ROUNDS))) $(if $(ONLY),--only $(call quote,$(ONLY))) \
	  $(sort $(wildcard tests/bench/rows/*.lua))
