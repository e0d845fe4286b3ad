# Targets install their dependencies into .local/ on first use. Rust, a C compiler and Python must be installed,
# and for the Java targets JDK 25 and Maven 3.10.

CARGO := scripts/setup.sh cargo
MODULE := target/release/libsemcache.$(if $(filter Darwin,$(shell uname)),dylib,so)
SERVER ?= .local/redis8/bin/redis-server
SERVERS := $(foreach name,redis7 redis8 valkey9,.local/$(name)/bin/redis-server)
PORT ?= 6379
PREFIX ?= /usr/local
# .python-version names the newest Python version for which onnxruntime has a build.
PYTHON ?= $(or $(shell command -v python$(shell cat .python-version)),python3)
BIN := .local/venv/bin
JAVA_FORMATTER_VERSION := 2.0.0
JAVA_FORMATTER := .local/google-java-format-$(JAVA_FORMATTER_VERSION)-all-deps.jar
JAVA_SOURCES = $(shell find clients/java examples/spring-boot -name '*.java' -not -path '*/target/*')
FORMAT_JAVA = java -jar $(JAVA_FORMATTER) --aosp --skip-reflowing-long-strings
MAVEN := mvn --batch-mode --no-transfer-progress --file clients/java/pom.xml
JAVA_LIBRARIES := core spring-ai spring-boot-starter langchain4j
PACKAGE = semcache-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-$(shell uname -sm | tr 'A-Z ' 'a-z-')
# The demo and the Python and Java tests load $SEMCACHE_MODULE if it is set, and otherwise the release build.
WITH_MODULE := $(if $(SEMCACHE_MODULE),,build) $(SERVER)
WITH_SERVER := SEMCACHE_SERVER=$(abspath $(SERVER))
RUN_PYTHON := PYTHONPATH=$(abspath scripts) $(WITH_SERVER) $(BIN)/python

.PHONY: build servers demo demo-zh run cluster install install-java dist clean
.PHONY: test test-module test-python test-java test-examples lint lint-module lint-python lint-java format-java fuzz
.PHONY: bench bench-index bench-operations bench-language bench-python bench-partitions bench-java accuracy accuracy-groups train

build:
	$(CARGO) build --release --locked

.local/redis7/bin/redis-server:
	@scripts/setup.sh conda redis7 redis-server=7.0
.local/redis8/bin/redis-server:
	@scripts/setup.sh conda redis8 redis-server=8.8
.local/valkey9/bin/redis-server:
	@scripts/setup.sh conda valkey9 valkey-server=9.1
servers: $(SERVERS)

.local/postgres/bin/postgres:
	@scripts/setup.sh conda postgres postgresql=18 pgvector

$(BIN)/pip:
	@echo "==> Making a virtual environment in .local/venv"
	@$(PYTHON) -m venv .local/venv
.local/venv/with-%: clients/python/pyproject.toml | $(BIN)/pip
	@echo "==> Installing the Python library with its [$*] extra"
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable 'clients/python[$*]'
	@touch $@

demo: $(WITH_MODULE) .local/venv/with-onnx
	@$(RUN_PYTHON) examples/demo/demo.py $(if $(QUESTIONS),--questions "$(QUESTIONS)")

demo-zh: $(WITH_MODULE) .local/venv/with-sentence-transformers
	@$(RUN_PYTHON) examples/demo/demo.py --language zh $(if $(QUESTIONS),--questions "$(QUESTIONS)")

run: build $(SERVER)
	@echo "==> Connect with: $(dir $(SERVER))redis-cli -p $(PORT)    Stop with Ctrl-C."
	@$(SERVER) --bind 127.0.0.1 --port $(PORT) --save '' --dir .local --loadmodule $(abspath $(MODULE))

cluster: build $(SERVER)
	@scripts/cluster.sh $(abspath $(SERVER)) $(abspath $(MODULE))

test: test-module test-python test-java test-examples

test-module: servers
	$(CARGO) test --locked

test-python: $(WITH_MODULE) servers .local/postgres/bin/postgres .local/venv/with-dev
	$(RUN_PYTHON) -m pytest -q clients/python/tests $(ARGS)

# The package phase builds the Spring Boot example, which a later module's tests run.
test-java: $(WITH_MODULE) .local/venv/with-dev
	$(WITH_SERVER) $(MAVEN) package $(ARGS)

test-examples: $(WITH_MODULE) .local/venv/with-dev
	$(RUN_PYTHON) -m pytest -q -rs examples/test_examples.py

bench: .local/redis8/bin/redis-server .local/postgres/bin/postgres
	$(CARGO) bench --locked --bench peers -- $(ARGS)

bench-operations: .local/redis8/bin/redis-server
	$(CARGO) bench --locked --bench operations -- $(ARGS)

# Requires cargo-fuzz and a nightly toolchain.
fuzz:
	$(CARGO) +nightly fuzz run parsers -- -max_total_time=$(or $(SECONDS),300) -malloc_limit_mb=64

accuracy: .local/redis8/bin/redis-server
	$(CARGO) bench --locked --bench accuracy -- $(or $(ARGS),tests/cases/*.tsv tests/cases/*/*.tsv)

# ARGS starts with a file of questions and intents.
accuracy-groups: $(WITH_MODULE) .local/venv/with-onnx
	$(RUN_PYTHON) bench/groups.py $(ARGS)

# Trains the classifiers in src/text/models on training/*.tsv. Run it after changing those files or a word list.
train:
	$(CARGO) run --locked --example train

bench-language:
	$(CARGO) bench --locked --bench language

bench-python: $(WITH_MODULE) .local/postgres/bin/postgres .local/venv/with-dev
	$(RUN_PYTHON) bench/library.py $(ARGS)

bench-java: $(WITH_MODULE)
	$(MAVEN) --quiet package -DskipTests --projects benchmarks --also-make
	cd clients/java/benchmarks/target && \
	    $(WITH_SERVER) java -cp "classes:$$(cat classpath)" semcache.benchmarks.BenchmarkReport

bench-partitions: $(WITH_MODULE) .local/venv/with-dev
	$(RUN_PYTHON) bench/partitions.py $(ARGS)

bench-index:
	$(CARGO) bench --locked --bench index

lint: lint-module lint-python lint-java

lint-module:
	cargo fmt --check
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	$(CARGO) clippy --locked --all-targets -- -D warnings

lint-python: .local/venv/with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

$(JAVA_FORMATTER):
	mvn --quiet dependency:copy -DoutputDirectory=.local \
	    -Dartifact=com.google.googlejavaformat:google-java-format:$(JAVA_FORMATTER_VERSION):jar:all-deps

# The compiler runs with -Xlint and -Xdoclint, and fails on a warning.
lint-java: $(JAVA_FORMATTER)
	@$(FORMAT_JAVA) --dry-run --set-exit-if-changed $(JAVA_SOURCES) || { echo "==> Run: make format-java"; exit 1; }
	$(MAVEN) --quiet package -DskipTests

format-java: $(JAVA_FORMATTER)
	@$(FORMAT_JAVA) --replace $(JAVA_SOURCES)

install: build
	install -d $(DESTDIR)$(PREFIX)/lib $(DESTDIR)$(PREFIX)/share/doc/semcache
	install -m 755 $(MODULE) $(DESTDIR)$(PREFIX)/lib
	install -m 644 LICENSE redis.conf.example $(DESTDIR)$(PREFIX)/share/doc/semcache
	@echo "==> Add to redis.conf: loadmodule $(PREFIX)/lib/$(notdir $(MODULE))"

# Installs the Java libraries in the local Maven repository, for other projects to depend on.
install-java:
	$(MAVEN) --quiet install -DskipTests --projects spring-boot-starter,langchain4j --also-make
	@echo "==> Installed $(JAVA_LIBRARIES:%=semcache:semcache-%)"

dist: build $(BIN)/pip
	rm -rf dist && mkdir -p dist/$(PACKAGE)
	cp -R $(MODULE) LICENSE README.md CHANGELOG.md redis.conf.example docs dist/$(PACKAGE)
	tar -C dist -czf dist/$(PACKAGE).tar.gz $(PACKAGE) && rm -r dist/$(PACKAGE)
	$(BIN)/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist clients/python/
	$(MAVEN) --quiet clean package -DskipTests --projects spring-boot-starter,langchain4j --also-make
	cp $(JAVA_LIBRARIES:%=clients/java/%/target/*.jar) dist
	@ls dist/*

clean:
	rm -rf target .local dist clients/java/target clients/java/*/target examples/spring-boot/target
