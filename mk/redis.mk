REDIS_CLIENTS := server/internal/redisapi/testdata
# Debian's python3-redis is visible to this Python only.
REDIS_PYTHON ?= /usr/bin/python3

.PHONY: redis-clients
redis-clients: $(REDIS_CLIENTS)/node_modules ## Try redis-cli, redis-py, ioredis and node-redis; needs the first two, and npm
	go test -count=1 -run TestOtherLanguages ./server/internal/redisapi -python $(REDIS_PYTHON)

$(REDIS_CLIENTS)/node_modules: $(REDIS_CLIENTS)/package-lock.json
	cd $(REDIS_CLIENTS) && npm ci --ignore-scripts --no-audit --no-fund
	touch $@
