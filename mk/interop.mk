# The examples, and the checks that need other languages. .ci/install-interop
# installs what these targets need.

GRPC_HEALTH_PROBE := .tools/grpc-health-probe@v0.4.65/grpc-health-probe

# Any Python with grpcio-tools will do; lint-examples also needs ruff and mypy in it.
PYTHON ?= $(CURDIR)/.tools/python/bin/python

CONTRACT     := $(wildcard proto/pubsub/v1/*.proto)
PYTHON_STUBS := examples/python/pubsub/v1/pubsub_pb2.py
NODE_MODULES := examples/node/node_modules/.package-lock.json
NODE_STUBS   := examples/node/gen/pubsub/v1/pubsub.ts
NODE_SHOP    := examples/node/build/src/shop.js
JAVA_STUBS   := examples/java/target/stubs.jar
JAVA_SHOP    := examples/java/target/shop.jar

# Debian's jars, since the example is built here without Maven.
JARS := $(patsubst %,/usr/share/java/%.jar,\
	grpc-api grpc-context grpc-core grpc-netty grpc-protobuf grpc-protobuf-lite grpc-stub \
	netty-buffer netty-codec netty-codec-http netty-codec-http2 netty-codec-socks netty-common \
	netty-handler netty-handler-proxy netty-resolver netty-transport \
	geronimo-annotation-1.3-spec gson guava perfmark-api proto-google-common-protos protobuf)
JAVAC = javac -encoding UTF-8 -proc:none -classpath $(subst .jar ,.jar:,$(strip $(JARS) $(1)))

.PHONY: examples
examples: $(PYTHON_STUBS) $(NODE_SHOP) $(JAVA_SHOP) ## Generate the examples' stubs and build them

.PHONY: interop
interop: examples $(GRPCURL) $(GRPC_HEALTH_PROBE) ## Test with other languages, nginx and the docs' commands
	$(call with,$(GRPCURL) $(GRPC_HEALTH_PROBE)) PYTHON="$(PYTHON)" \
		go test -count=1 -tags interop ./internal/interop $(ARGS)

# javac's warnings fail the build of the jar. Checkstyle's leave its exit code at 0.
.PHONY: lint-examples
lint-examples: $(PYTHON_STUBS) $(NODE_STUBS) $(JAVA_SHOP) ## Lint and type-check the Python, TypeScript and Java
	cd examples/python && "$(PYTHON)" -m ruff check && "$(PYTHON)" -m ruff format --diff && "$(PYTHON)" -m mypy
	npm --prefix examples/node run lint
	report=$$(checkstyle -c /google_checks.xml examples/java/src) && ! echo "$$report" | grep '^\[WARN'
	go vet -tags interop ./internal/interop

$(PYTHON_STUBS): $(CONTRACT)
	"$(PYTHON)" -m grpc_tools.protoc -I proto $(foreach kind,python pyi grpc_python,--$(kind)_out=examples/python) $^

$(NODE_MODULES): examples/node/package-lock.json
	npm --prefix examples/node ci --ignore-scripts --no-audit --no-fund
$(NODE_STUBS): $(NODE_MODULES) $(CONTRACT) examples/node/buf.gen.yaml
	npm --prefix examples/node run generate
$(NODE_SHOP): $(NODE_STUBS) $(wildcard examples/node/src/*.ts examples/node/checks/*.ts)
	npm --prefix examples/node run build

$(JAVA_STUBS): $(CONTRACT)
	rm -rf $(@D) && mkdir -p $(@D)/generated
	protoc -I proto --java_out=$(@D)/generated --grpc_out=$(@D)/generated \
		--plugin=protoc-gen-grpc=/usr/bin/grpc_java_plugin $^
	$(call JAVAC) -d $(@D)/stubs $(@D)/generated/pubsub/v1/*.java
	jar --create --file $@ -C $(@D)/stubs .
$(JAVA_SHOP): $(JAVA_STUBS) $(wildcard examples/java/src/main/java/shop/*.java)
	$(call JAVAC,$<) -Xlint:all,-path,-classfile -Xdoclint:all,-missing -Werror -d $(@D)/shop $(filter %.java,$^)
	printf 'Class-Path: stubs.jar\n' > $(@D)/manifest && printf '  %s\n' $(JARS) >> $(@D)/manifest
	jar --create --file $@ --main-class shop.Shop --manifest $(@D)/manifest -C $(@D)/shop .

$(GRPC_HEALTH_PROBE):
	$(call install,github.com/grpc-ecosystem/grpc-health-probe)
