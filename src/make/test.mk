# The tests. tests/run.lua finds and runs them; these rules build what they need.

C_TEST_SOURCES := $(wildcard tests/c/*_test.c)
C_TEST_SUPPORT := $(call objects,$(filter-out $(C_TEST_SOURCES),$(wildcard tests/c/*.c)))
C_TESTS := $(patsubst %.c,$(BUILD)/%,$(C_TEST_SOURCES))
.SECONDARY: $(C_TEST_SUPPORT) $(call objects,$(C_TEST_SOURCES))

# tests/c/link.flags holds linker options for every C test, such as -Wl,--wrap=malloc.
C_TEST_FLAGS := $(wildcard tests/c/link.flags)
$(BUILD)/tests/c/%: $(BUILD)/obj/tests/c/%.o $(C_TEST_SUPPORT) $(ENGINE_OBJECTS) $(C_TEST_FLAGS)
	$(call say,LINK) $(CC) $(ALL_LDFLAGS) $(addprefix @,$(C_TEST_FLAGS)) $(filter %.o,$^) $(LIBS) -o $@

# One program for tests/programs, linked both ways. Its lines must be known whatever CFLAGS says.
LIBRARY_CASES := $(BUILD)/tests/library_shared $(BUILD)/tests/library_static
$(BUILD)/obj/tests/programs/library_cases.o: tests/programs/library_cases.c $(BUILD)/flags
	$(call say,CC) $(CC) $(ALL_CFLAGS) -O0 -g -Isrc/transport -MMD -MP -c $< -o $@
$(BUILD)/tests/library_shared: $(BUILD)/obj/tests/programs/library_cases.o $(BUILD)/lib/$(SONAME)
	$(call say,LINK) $(CC) $(ALL_LDFLAGS) $^ '-Wl,-rpath,$$ORIGIN/../lib' -o $@
$(BUILD)/tests/library_static: $(BUILD)/obj/tests/programs/library_cases.o $(BUILD)/lib/libranklab.a
	$(call say,LINK) $(CC) $(ALL_LDFLAGS) $^ $(LIBS) -o $@
test: $(LIBRARY_CASES)

RUN_TESTS = RANKLAB_BUILD=$(call quote,$(BUILD_PATH)) SANITIZE=$(SANITIZE) $(LUA) tests/run.lua

.PHONY: test
## test: run the tests; ONLY=PATH picks files or folders, SANITIZE=address,undefined or thread
test: all $(if $(ONLY),$(filter $(patsubst %,$(BUILD)/%%,$(ONLY:.c=)),$(C_TESTS)),$(C_TESTS))
	@$(RUN_TESTS) $(ONLY)

# Suites that are slow, or need more than `make setup` gives. `make test` leaves their folders out.
.PHONY: test-browser test-hosts test-packaging test-soak
## test-browser: load the HTML trace in headless Chromium
## test-hosts: run worlds across network namespaces (needs root)
## test-packaging: install from the rockspec, the tarball and a clone, and build with clang
## test-soak: look for leaks over 10,000 worlds, and run out of memory
test-browser test-hosts test-packaging test-soak: test-%: all
	@LUALS=$(call quote,$(LUALS)) $(RUN_TESTS) tests/$*
test-packaging: $(LUALS)

# That Lua is given the modules that this one has.
NEWEST_LUA := $(CURDIR)/.build/newest-lua
$(NEWEST_LUA)/bin/lua:
	@command -v micromamba >/dev/null || { echo "Install micromamba."; exit 1; }
	micromamba create -q -y -p $(call quote,$(NEWEST_LUA)) -c conda-forge 'lua=5.4.*'
	mkdir -p $(call quote,$(NEWEST_LUA))/share/lua/5.4 $(call quote,$(NEWEST_LUA))/lib/lua/5.4
	for name in argparse dkjson luaunit; do \
	  ln -sf "$$($(LUA) -e "print(package.searchpath('$$name', package.path))")" \
	    $(call quote,$(NEWEST_LUA))/share/lua/5.4 || exit; done
	ln -sf "$$($(LUA) -e "print(package.searchpath('lfs', package.cpath))")" \
	  $(call quote,$(NEWEST_LUA))/lib/lua/5.4

.PHONY: test-newest-lua
## test-newest-lua: run the tests on conda-forge's newest Lua 5.4
test-newest-lua: $(NEWEST_LUA)/bin/lua
	@$(MAKE) test BUILD=.build/with-newest-lua LUA=$(call quote,$<) \
	  LUA_CFLAGS=-I$(call quote,$(NEWEST_LUA))/include
