CONSOLE       := server/internal/console
CONSOLE_TOOLS := .tools/console

.PHONY: lint-console
lint-console: $(CONSOLE_TOOLS)/installed ## Check the types and style of the status page's JavaScript; needs npm
	$(CONSOLE_TOOLS)/node_modules/.bin/tsc --allowJs --checkJs --noEmit --strict --target es2023 --module es2022 $(CONSOLE)/page/*.js
	$(CONSOLE_TOOLS)/node_modules/.bin/eslint --config $(CONSOLE_TOOLS)/eslint.config.js --max-warnings 0 $(CONSOLE)/page $(CONSOLE)/lint

$(CONSOLE_TOOLS)/installed: $(wildcard $(CONSOLE)/lint/*)
	mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && npm ci --ignore-scripts --no-audit --no-fund --loglevel error
	touch $@

.PHONY: check-alerts
check-alerts: ## Check and test the example alert rules; needs promtool
	promtool check rules --lint-fatal deploy/alerts.yaml
	promtool test rules deploy/alerts_test.yaml

.PHONY: screenshot
screenshot: ## Retake docs/status-page.png; needs chromium
	go test ./$(CONSOLE) -count 1 -run TestScreenshot -screenshot "$(CURDIR)/docs/status-page.png"
