# Installing, and the source archive. Paths are quoted throughout: a prefix may hold spaces.

# A shell leaves the ~ in PREFIX=~/x alone unless it is bash.
override PREFIX := $(if $(filter ~ ~/%,$(firstword $(PREFIX))),$(HOME)$(patsubst ~%,%,$(PREFIX)),$(PREFIX))
LUADIR ?= $(PREFIX)/share/lua/5.4
LUA_LIBDIR ?= $(PREFIX)/lib/lua/5.4

# $(call staged,PATH) is where PATH is written, as one shell word.
staged = $(call quote,$(DESTDIR)$(1))

MAN_PAGE := share/man/man1/ranklab.1
COMPLETION := share/bash-completion/completions/ranklab
$(BUILD)/$(MAN_PAGE) $(BUILD)/$(COMPLETION): $(MODULE) $(BUILD)/bin/lua src/make/describe_command.lua \
  $(call files,lua/ranklab/cli,*.lua)
	$(call say,WRITE) $(BUILD)/bin/lua src/make/describe_command.lua $(if $(filter %.1,$@),man,bash) >$@

.PHONY: install install-module install-library uninstall dist
## install: install the command, its man page, the module and the C library under PREFIX (and DESTDIR)
install: install-module install-library $(BUILD)/$(MAN_PAGE) $(BUILD)/$(COMPLETION)
	install -D -m 644 $(BUILD)/$(MAN_PAGE) $(call staged,$(PREFIX)/$(MAN_PAGE))
	install -D -m 644 $(BUILD)/$(COMPLETION) $(call staged,$(PREFIX)/$(COMPLETION))
	install -D -m 755 src/launcher.lua $(call staged,$(PREFIX)/bin/ranklab)
	sed -i "1s|.*|#!$$(command -v $(LUA))|" $(call staged,$(PREFIX)/bin/ranklab)

# The folder is replaced whole, so that no module of an older version stays behind.
install-module: $(MODULE)
	rm -rf $(call staged,$(LUADIR)/ranklab)
	cd lua && find . -type f ! -name '.*' | while read -r file; do \
	  (cd .. && install -D -m 644 "lua/$$file" $(call staged,$(LUADIR))/"$$file") || exit; done
	install -D -m 755 $(MODULE) $(call staged,$(LUA_LIBDIR)/ranklab/core.so)

install-library: $(LIBRARIES)
	install -D -m 644 src/transport/ranklab.h $(call staged,$(PREFIX)/include/ranklab.h)
	install -D -m 644 $(BUILD)/lib/libranklab.a $(call staged,$(PREFIX)/lib/libranklab.a)
	install -m 755 $(BUILD)/lib/$(SONAME) $(call staged,$(PREFIX)/lib/$(SONAME))
	ln -sf $(SONAME) $(call staged,$(PREFIX)/lib/libranklab.so)
	sed 's/@VERSION@/$(VERSION)/' src/make/ranklab.pc.in | \
	  install -D -m 644 /dev/stdin $(call staged,$(PREFIX)/lib/pkgconfig/ranklab.pc)
	@if [ -z $(call quote,$(DESTDIR)) ] && [ $(call quote,$(PREFIX)) = /usr/local ] && \
	  [ "$$(id -u)" = 0 ]; then /sbin/ldconfig; fi

## uninstall: remove what install put there
uninstall:
	rm -rf $(call staged,$(LUADIR)/ranklab) $(call staged,$(LUA_LIBDIR)/ranklab)
	rm -f $(call staged,$(LUADIR)/ranklab.lua) $(foreach file,bin/ranklab include/ranklab.h \
	  lib/libranklab.a lib/libranklab.so lib/$(SONAME) lib/pkgconfig/ranklab.pc $(MAN_PAGE) \
	  $(COMPLETION), \
	  $(call staged,$(PREFIX)/$(file)))

DISTRIBUTED = Makefile src lua scenarios tests docs $(wildcard README.md *.rockspec) \
  .clang-format .clang-tidy .luacheckrc .luarc.json

## dist: write the source archive .build/ranklab-VERSION.tar.gz
dist:
	@mkdir -p $(BUILD)
	tar --create --gzip --file $(BUILD)/ranklab-$(VERSION).tar.gz --sort=name --owner=0 --group=0 \
	  --numeric-owner --exclude=__pycache__ --transform 's|^|ranklab-$(VERSION)/|S' $(DISTRIBUTED)
