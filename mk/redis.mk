REDIS_CLIENTS := server/internal/redisapi/testdata
# Debian's python3-redis is visible to this Python only.
REDIS_PYTHON ?= /usr/bin/python3

.PHONY: redis-clients
redis-clients: $(REDIS_CLIENTS)/node_modules ## Try redis-cli, redis-py, ioredis and node-redis; needs the first two, and npm
	go test -count=1 -run TestOtherLanguages ./server/internal/redisapi -python $(REDIS_PYTHON)

# With the examples' tools and rules, which mk/interop.mk installs.
lint-examples: lint-redis-clients
.PHONY: lint-redis-clients
lint-redis-clients: $(REDIS_CLIENTS)/node_modules $(NODE_MODULES) ## Lint and type-check the scripts of redis-clients
	"$(PYTHON)" -m ruff check --no-cache --config examples/python/pyproject.toml $(REDIS_CLIENTS)/*.py
	"$(PYTHON)" -m ruff format --no-cache --diff --config examples/python/pyproject.toml $(REDIS_CLIENTS)/*.py
	"$(PYTHON)" -m mypy --strict --cache-dir examples/python/.mypy_cache $(REDIS_CLIENTS)/*.py
	examples/node/node_modules/.bin/biome ci --error-on-warnings --indent-style space --line-width 100 $(REDIS_CLIENTS)/*.mjs
	examples/node/node_modules/.bin/tsc --allowJs --checkJs --noEmit --strict --skipLibCheck --target es2023 --module nodenext \
		--typeRoots examples/node/node_modules/@types --types node $(REDIS_CLIENTS)/*.mjs

$(REDIS_CLIENTS)/node_modules: $(REDIS_CLIENTS)/package-lock.json
	cd $(REDIS_CLIENTS) && npm ci --ignore-scripts --no-audit --no-fund
	touch $@
