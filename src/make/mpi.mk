# The MPI adapter: one source, built against each MPI's header under that MPI's soname.

# Each is SONAME=FOLDER, with the folder of its mpi.h. OTHER_MPI adds more, or replaces one of these.
mpi_package = $(addprefix $(1)=,$(dir $(wildcard $(addsuffix /mpi.h, \
  $(shell $(PKG_CONFIG) --silence-errors --variable=includedir $(2))))))
MPIS := $(OTHER_MPI) $(call mpi_package,libmpich.so.12,mpich) $(call mpi_package,libmpi.so.40,ompi-c)
MPI_SONAMES := $(sort $(foreach mpi,$(MPIS),$(firstword $(subst =, ,$(mpi)))))
mpi_folder = $(patsubst $(1)=%,%,$(firstword $(filter $(1)=%,$(MPIS))))

MPI_FOLDER := $(dir $(MODULE))mpi
MPI_LIBRARIES := $(addprefix $(MPI_FOLDER)/,$(if $(MPI_SONAMES),loader.so $(MPI_SONAMES)))
MPI_SOURCES := $(wildcard src/adapters/mpi/*.c)
MPI_CLIENT := $(patsubst %.c,$(BUILD)/obj/mpi/%.o,$(wildcard src/adapters/client/*.c))

# These libraries run in users' programs, which have no sanitizer's runtime.
MPI_CFLAGS := $(filter-out $(SANITIZE_FLAGS),$(ALL_CFLAGS)) -Wno-deprecated-declarations
MPI_LINK := $(CC) -shared -pthread -Wl,-z,defs -Wl,-z,nodelete -Wl,-Bsymbolic-functions $(LDFLAGS)

.PHONY: mpi
## mpi: build the adapter for each MPI whose header is present; `all` does too, unless SANITIZE is set
mpi: $(MPI_LIBRARIES)
all: $(if $(SANITIZE),,mpi)

$(BUILD)/obj/mpi/%.o: %.c $(BUILD)/flags
	$(call say,CC) $(CC) $(MPI_CFLAGS) -MMD -MP -c $< -o $@
$(BUILD)/obj/mpi/sources: FORCE
	$(call keep,$(MPI_SOURCES))

$(MPI_FOLDER)/loader.so: $(BUILD)/obj/mpi/src/adapters/mpi_loader/loader.o $(MPI_CLIENT)
	$(call say,LINK) $(MPI_LINK) $^ -o $@

# $(1) is the soname, and $(2) the folder for its objects.
define mpi_rules
$(2)/folder: FORCE
	$$(call keep,$(call mpi_folder,$(1)))
$(2)/header: $(call mpi_folder,$(1))/mpi.h $(2)/folder
	$$(call say,CPP) $(CC) -E -P -I$$(<D) $$< -o $$@
$(2)/stubs.c $(2)/stubs.ld: $(2)/stubs.%: $(2)/header src/make/mpi-stubs.sh
	$$(call say,WRITE) sh src/make/mpi-stubs.sh $$* <$$< >$$@
$(2)/stubs.o: $(2)/stubs.c $(BUILD)/flags
	$$(call say,CC) $(CC) -fPIC -c $$< -o $$@
$(2)/%.o: src/adapters/mpi/%.c $(2)/header $(BUILD)/flags
	$$(call say,CC) $(CC) $$(MPI_CFLAGS) -isystem $(call mpi_folder,$(1)) -MMD -MP -c $$< -o $$@
$(MPI_FOLDER)/$(1): $(MPI_SOURCES:src/adapters/mpi/%.c=$(2)/%.o) $(MPI_CLIENT) $(2)/stubs.o \
  $(2)/stubs.ld $(BUILD)/obj/mpi/sources
	$$(call say,LINK) $$(MPI_LINK) -Wl,-soname,$(1) $$(filter %.o %.ld,$$^) -lm -o $$@
endef
$(foreach soname,$(MPI_SONAMES),$(eval $(call mpi_rules,$(soname),$(BUILD)/obj/mpi/$(soname))))

.PHONY: install-mpi test-mpi
install-module: install-mpi
install-mpi: mpi
	rm -rf $(call staged,$(LUA_LIBDIR)/ranklab/mpi)
	$(if $(MPI_LIBRARIES),install -D -m 755 -t $(call staged,$(LUA_LIBDIR)/ranklab/mpi) $(MPI_LIBRARIES))

## test-mpi: run MPI programs under the adapter, and beside MPICH and Open MPI; ONLY=PATH picks files
test-mpi: all mpi
	@$(RUN_TESTS) $(or $(ONLY),tests/mpi)
