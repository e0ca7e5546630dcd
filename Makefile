# `make help` lists the targets. The rules for each topic are in src/make/.

PREFIX ?= /usr/local
# Distributions differ in what they call Lua 5.4, both its interpreter and its pkg-config file.
LUA_NAMES := lua5.4 lua-5.4 lua54 lua
LUA ?= $(firstword $(foreach name,$(LUA_NAMES),$(if $(shell command -v $(name)),$(name))) lua5.4)
LUA := $(LUA)
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
VERSION := $(shell sed -n 's/^version = "\(.*\)-[0-9]*"/\1/p' $(wildcard *.rockspec) /dev/null)

comma := ,
BUILD ?= .build$(if $(SANITIZE),/$(subst $(comma),-,$(SANITIZE)))

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SUFFIXES:
MAKEFLAGS += --no-print-directory

include src/make/setup.mk

# With `setup` among the goals the others wait for it and run in a second make, which sees the
# compiler and libraries that it installed.
ifneq ($(filter setup,$(MAKECMDGOALS)),)

LATER_GOALS := $(filter-out setup,$(MAKECMDGOALS))
.PHONY: after-setup $(LATER_GOALS)
$(LATER_GOALS): after-setup ; @:
after-setup: setup
	@$(MAKE) $(LATER_GOALS)

else

include $(filter-out src/make/setup.mk,$(sort $(wildcard src/make/*.mk)))

.PHONY: help clean
help:
	@sed -n 's/^## \([^:]*\): \(.*\)/\1|\2/p' $(MAKEFILE_LIST) | \
	  awk -F'|' '{ printf "  make %-14s %s\n", $$1, $$2 }'

## clean: remove everything that was built
clean:
	rm -rf .build

endif
