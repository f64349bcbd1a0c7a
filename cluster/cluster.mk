# The two ways to run the whole stack: see docs/deployment.md.
.PHONY: cluster cluster-down

cluster: setup  ## Start every service as a plain process, and write config/local.toml
	$(BIN)/python -m cluster up

cluster-down: setup  ## Stop them; the data stays in .cluster/
	$(BIN)/python -m cluster down
