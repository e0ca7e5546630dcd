DEMO_SCENARIOS := scenarios/ordering.lua scenarios/timeouts.lua scenarios/duplicate_ranks.lua \
  scenarios/world_size.lua

.PHONY: demo
## demo: run a few scenarios, then show how a deadlock is explained
demo: all
	@echo; echo '$$ $(BUILD)/bin/ranklab run --backend threads,tcp $(DEMO_SCENARIOS)'
	@$(BUILD)/bin/ranklab run --backend threads,tcp $(DEMO_SCENARIOS)
	@echo; echo 'The next scenario has a bug, on purpose.'
	@echo '$$ $(BUILD)/bin/ranklab run docs/examples/halo.lua'
	@$(BUILD)/bin/ranklab run docs/examples/halo.lua; [ $$? = 1 ]
