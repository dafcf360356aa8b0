# make eval [SUB=file] [TASK=] [DEVICE=] [MODE=] [AUTHOR=] [RESULTS=dir]
# make check SUB=file [ARCH=] [PTX=dir] [TASK=]
# make leaderboard [TASK=] [RESULTS=dir]
# make rerank | doctor [TASK=] [DEVICE=] [RESULTS=dir]
# make test | lint | clear-cache
#
# $(PYTHON) is used if it has what a target needs. Otherwise .venv is, and is set up on first use.

PYTHON ?= python3
# The newest release that is tested.
TORCH := torch==2.13.0

CORE := torch cuda.bindings filelock jinja2 ninja numpy pandas psutil pynvml rich setuptools yaml
NEEDS := $(CORE)
test: NEEDS += pytest pytest_timeout xdist hypothesis
lint: NEEDS += pytest ruff mypy pandas-stubs
lint: EXTRAS := ,lint
# Wanted in .venv, but no reason to pass over an interpreter that lacks it.
check: WANTS := cutlass_library
check: EXTRAS := ,cutlass

# Looks for the packages without importing them, which would take seconds.
has = $(1) -c 'import importlib.metadata as m, importlib.util as u, sys; \
	sys.exit(not all(map(u.find_spec, sys.argv[1:])) or [*map(int, m.version("torch").split(".")[:2])] < [2, 11])' \
	$(NEEDS) $(2) 2>/dev/null
with_python = if $(call has,$(PYTHON)); then python='$(PYTHON)'; else python=.venv/bin/python; \
	$(call has,$$python,$(WANTS)) || { \
		echo 'Setting up .venv; this happens once.' && $(PYTHON) -m venv .venv && \
		$$python -m pip install --quiet '$(TORCH)' --editable '.[test$(EXTRAS)]'; } >&2 || exit 3; fi

# The user's values reach the shell through the environment, unexpanded, so no file name can run a command.
$(foreach name,SUB TASK DEVICE MODE AUTHOR RESULTS ARCH PTX,$(eval unexport $(name)) \
	$(eval export GIVEN_$(name) := $$(if $$(filter command line,$$(origin $(name))),$$(value $(name)))))
option = $${GIVEN_$(1):+"--$(2)=$$GIVEN_$(1)"}

.PHONY: eval check clear-cache leaderboard rerank doctor test lint

eval:
	@$(with_python); exec "$$python" eval.py run $(call option,TASK,task) $(call option,DEVICE,device) \
		$(call option,MODE,mode) $(call option,AUTHOR,author) $(call option,RESULTS,out) $${GIVEN_SUB:+-- "$$GIVEN_SUB"}

check:
	@$(with_python); exec "$$python" eval.py check $(call option,TASK,task) $(call option,AUTHOR,author) \
		$(call option,ARCH,arch) $(call option,PTX,ptx) $${GIVEN_SUB:+-- "$$GIVEN_SUB"}

clear-cache:
	@$(with_python); exec "$$python" eval.py cache --clear

leaderboard:
	@$(with_python); exec "$$python" eval.py leaderboard $(call option,TASK,task) $(call option,RESULTS,out)

rerank doctor:
	@$(with_python); exec "$$python" eval.py $@ $(call option,TASK,task) $(call option,DEVICE,device) \
		$(call option,RESULTS,out)

test:
	@$(with_python); exec "$$python" -m pytest --numprocesses auto --maxprocesses 8 --maxschedchunk 1

lint:
	@$(with_python); "$$python" -m ruff check . && "$$python" -m ruff format --check . && "$$python" -m mypy
