# Formatting and static checks. clang-tidy runs once for each file that changed, so -j helps.

C_SOURCES := $(call files,src tests scenarios docs,*.c)
C_HEADERS := $(call files,src tests scenarios docs,*.h)
TIDY_FLAGS = $(SOURCE_FLAGS) -Isrc/transport -Wno-deprecated-declarations \
  $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags ompi-c))

# Debian lacks these, or has old ones, so micromamba fetches them.
TOOLS := .build/tools/bin
LUALS ?= $(or $(shell command -v lua-language-server),$(TOOLS)/lua-language-server)
RUFF ?= $(TOOLS)/ruff
MYPY ?= $(TOOLS)/mypy
$(TOOLS)/lua-language-server $(TOOLS)/ruff $(TOOLS)/mypy &:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set LUALS, RUFF and MYPY."; exit 1; }
	micromamba create -q -y -p "$$PWD/.build/tools" -c conda-forge lua-language-server=3.17.1 \
	  ruff=0.16 mypy=2.3

.PHONY: lint lint-format lint-c lint-lua lint-types lint-python format
## lint: run clang-format, clang-tidy, luacheck, lua-language-server, ruff and mypy
lint: lint-format lint-lua lint-types lint-python lint-c

lint-format:
	@clang-format --dry-run --Werror $(C_SOURCES) $(C_HEADERS)

lint-c: $(patsubst %,$(BUILD)/tidy/%.ok,$(C_SOURCES))
$(BUILD)/tidy/%.ok: % $(C_HEADERS) $(call files,src tests scenarios,.clang-tidy) .clang-tidy
	$(call say,TIDY) clang-tidy --quiet $< -- $(TIDY_FLAGS) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

lint-lua:
	@luacheck --quiet --no-color $(wildcard lua src tests scenarios docs)

# The server's own definitions go outside the project, where no ignore rule hides them.
lint-types: $(LUALS)
	@work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(LUALS) --check . --checklevel Warning --logpath "$$work" --metapath "$$work" >"$$work/out" || \
	  { tr '\r' '\n' <"$$work/out" | sed 's/\x1b\[[0-9;]*m//g; /^[ >=]*$$/d; /^[>=]\{10\}/d'; exit 1; }

# PyTorch is not installed for this, so its names have no types.
lint-python: $(RUFF) $(MYPY)
	@$(RUFF) check --quiet --no-cache --line-length 100 --target-version py39 --select E,F,W,I,B,UP \
	  --ignore B905,UP031 $(wildcard src tests scenarios docs)
	@$(MYPY) --strict --ignore-missing-imports --no-error-summary --cache-dir $(BUILD)/mypy \
	  src/adapters/torch

## format: rewrite the C files with clang-format
format:
	@clang-format -i $(C_SOURCES) $(C_HEADERS)
