# The Lua module, the C library, and commands that run them from the checkout.

OBJCOPY ?= objcopy
LUA_CFLAGS ?= $(shell for name in $(LUA_NAMES); do \
  $(PKG_CONFIG) --exists "$$name >= 5.4 $$name < 5.5" && exec $(PKG_CONFIG) --cflags $$name; done)
SODIUM_CFLAGS ?= $(shell $(PKG_CONFIG) --cflags libsodium)
DW_LIBS ?= -ldw
DEMANGLE_LIBS ?= -l:libstdc++.so.6
SODIUM_LIBS ?= $(shell $(PKG_CONFIG) --libs libsodium)

SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
  -fno-omit-frame-pointer)
# Each message reads a few thread-local pointers. With glibc, a loaded module can do that without a
# call, if it has as few of them as this one.
TLS_FLAGS := $(if $(findstring -gnu,$(shell $(CC) -dumpmachine)),-ftls-model=initial-exec)
SOURCE_FLAGS := -std=c11 -Wall -Wextra -D_GNU_SOURCE -Isrc $(LUA_CFLAGS) $(SODIUM_CFLAGS)
ALL_CFLAGS := $(SOURCE_FLAGS) -pthread -fPIC -fno-plt -fvisibility=hidden $(TLS_FLAGS) \
  $(SANITIZE_FLAGS) $(if $(WERROR),-Werror) $(CPPFLAGS) $(CFLAGS)
ALL_LDFLAGS := -pthread $(SANITIZE_FLAGS) $(LDFLAGS)
LIBS := $(SODIUM_LIBS) -lm
MODULE_LIBS := $(DW_LIBS) $(DEMANGLE_LIBS) $(LIBS)

# $(call files,FOLDERS,PATTERN) finds files at any depth; $(call objects,SOURCES) names objects.
files = $(sort $(shell find $(1) -name '$(2)' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
# $(call quote,TEXT) is TEXT as one shell word.
quote = '$(subst ','\'',$(1))'
# $(call say,VERB) begins a recipe line: a short note, or with V=1 the command itself.
say = $(if $(V),,@printf '  %-5s %s\n' $(1) $@;) mkdir -p $(@D);
# $(call keep,TEXT) writes the target only when TEXT differs, so that its time means something.
keep = @mkdir -p $(@D); printf '%s\n' $(1) | cmp -s - $@ || printf '%s\n' $(1) >$@

TRANSPORT_SOURCES := $(call files,src/base src/transport,*.c)
TRANSPORT_OBJECTS := $(call objects,$(TRANSPORT_SOURCES))
CLIENT_OBJECTS := $(call objects,$(call files,src/adapters/client,*.c))
LIBRARY_OBJECTS := $(TRANSPORT_OBJECTS) $(CLIENT_OBJECTS) \
  $(call objects,$(call files,src/adapters/library,*.c))
ENGINE_OBJECTS := $(TRANSPORT_OBJECTS) $(call objects,$(call files,src/engine,*.c))
MODULE_OBJECTS := $(ENGINE_OBJECTS) $(call objects,$(call files,src/host src/values src/binding,*.c))

BUILD_PATH := $(if $(filter /%,$(BUILD)),,$(CURDIR)/)$(BUILD)
MODULE := $(BUILD)/lib/lua/5.4/ranklab/core.so
SONAME := libranklab.so.0
LIBRARIES := $(BUILD)/lib/libranklab.a $(BUILD)/lib/$(SONAME) $(BUILD)/lib/libranklab.so
COMMANDS := $(BUILD)/bin/lua $(BUILD)/bin/ranklab

.PHONY: all FORCE
## all: build the module, the C library and .build/bin/ranklab (the default)
all: $(MODULE) $(LIBRARIES) $(COMMANDS)

$(BUILD)/checked: FORCE
	@sh src/make/check-system.sh $(call quote,$(LUA)) $(CC) $(LUA_CFLAGS) $(CPPFLAGS)

# A change of compiler, flags or the set of sources rebuilds what it affects.
$(BUILD)/flags: FORCE $(BUILD)/checked
	$(call keep,$(call quote,$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS)))
$(BUILD)/objects: FORCE
	$(call keep,$(patsubst $(BUILD)/%,%,$(MODULE_OBJECTS) $(LIBRARY_OBJECTS)))

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	$(call say,CC) $(CC) $(ALL_CFLAGS) -MMD -MP -c $< -o $@
-include $(call files,$(BUILD)/obj,*.d)

# Lua's symbols come from the interpreter. Worker threads may outlive lua_close, hence nodelete.
$(MODULE): $(MODULE_OBJECTS) $(BUILD)/objects
	$(call say,LINK) $(CC) -shared -Wl,-z,nodelete -Wl,-Bsymbolic $(ALL_LDFLAGS) \
	  $(MODULE_OBJECTS) $(MODULE_LIBS) -o $@

# Both libraries come from one object, in which every symbol outside the public header is local.
$(BUILD)/obj/libranklab.o: $(LIBRARY_OBJECTS) $(BUILD)/objects
	$(call say,LINK) $(LD) -r $(LIBRARY_OBJECTS) -o $@ && $(OBJCOPY) --localize-hidden $@
$(BUILD)/lib/libranklab.a: $(BUILD)/obj/libranklab.o
	$(call say,AR) rm -f $@ && $(AR) rcs $@ $<
$(BUILD)/lib/$(SONAME): $(BUILD)/obj/libranklab.o
	$(call say,LINK) $(CC) -shared -Wl,-soname,$(SONAME) -Wl,-z,nodelete $(ALL_LDFLAGS) $< \
	  $(LIBS) -o $@
$(BUILD)/lib/libranklab.so: $(BUILD)/lib/$(SONAME)
	@ln -sf $(SONAME) $@

# A sanitizer's runtime must load before anything else. LD_PRELOAD would pass it on to every
# program that a test starts, so a copy of the interpreter is made to depend on it instead.
ifneq ($(filter address thread,$(subst $(comma), ,$(SANITIZE))),)
INTERPRETER := $(BUILD_PATH)/libexec/lua5.4
$(BUILD)/bin/lua: $(BUILD)/libexec/lua5.4
SANITIZER := $(if $(findstring thread,$(SANITIZE)),tsan,asan)
LONGJMP_SHIM := $(if $(filter tsan,$(SANITIZER)),$(BUILD)/libexec/tsan_longjmp.so)
$(BUILD)/libexec/lua5.4: $(LONGJMP_SHIM)
	$(call say,COPY) rm -f $@ && cp "$$(command -v $(LUA))" $@
	@$(if $(LONGJMP_SHIM),patchelf --add-needed "$(BUILD_PATH)/libexec/tsan_longjmp.so" $@)
	@patchelf --add-needed "$$($(CC) -print-file-name=lib$(SANITIZER).so)" $@
$(BUILD)/libexec/tsan_longjmp.so: src/make/tsan_longjmp.c
	$(call say,CC) $(CC) -std=c11 -shared -fPIC $< -o $@
else
INTERPRETER := $(LUA)
endif

LUA_SEARCH := $(CURDIR)/lua/?.lua;$(CURDIR)/lua/?/init.lua
$(BUILD)/bin/lua: FORCE
	$(call keep,'#!/bin/sh' \
	  'export LUA_PATH_5_4="$(LUA_SEARCH);$${LUA_PATH_5_4:-$${LUA_PATH:-;}}"' \
	  'export LUA_CPATH_5_4="$(BUILD_PATH)/lib/lua/5.4/?.so;$${LUA_CPATH_5_4:-$${LUA_CPATH:-;}}"' \
	  'exec "$(INTERPRETER)" "$$@"')
	@chmod +x $@
$(BUILD)/bin/ranklab: FORCE
	$(call keep,'#!/bin/sh' 'export RANKLAB_COMMAND="$$0"' \
	  'exec "$(BUILD_PATH)/bin/lua" "$(CURDIR)/src/launcher.lua" "$$@"')
	@chmod +x $@
