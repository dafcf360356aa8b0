# make eval | watch [SUB=file] [TASK=] [DEVICE=] [MODE=] [AUTHOR=] [SHAPE=m=256,k=512] [SEED=]
#     [BASELINE=] [MIN_OWN_SHARE=0.5] [TRACES=]
# make tasks [TASK=] [SHAPE=]
# make new NAME=mine [TASK=] [USING=pytorch|triton|cuda|tcgen05] [AUTHOR=]
# make check SUB=file [ARCH=] [PTX=dir] [TASK=]
# make show [RUN=id] | history SUB=name | withdraw SUB=name [TASK=] [AUTHOR=]
# make compare A=file B=file [TASK=] [DEVICE=] [SHAPE=]
# make profile SUB=file [NCU=1] | sanitize SUB=file [TOOL=] [TASK=] [DEVICE=] [SHAPE=]
# make sweep SUB=file SET='ROWS=1,2,4 WARPS=4,8' [PAGE=file] [TASK=] [DEVICE=] [SHAPE=]
# make leaderboard [TASK=] [AUTHOR=] | report [TASK=] | merge FROM=dir | backup TO=dir
# make suite PROBLEMS=dir ENTRIES=dir [PRECISION=] [BASELINE=compile] [PAGE=file] [EVAL_RESULTS=file] [DEVICE=]
#     [MIN_OWN_SHARE=0.5]
# make rerank | doctor [TASK=] [DEVICE=]
# make serve [HOST=] [PORT=] [URL=] [DEVICE=] [PARTIAL_SANDBOX=1]
# make invite NAME='a person, or class.csv' [TEAM=] [ORGANISER=1] [REPLACE=1] [REVOKE=1] [REMOVE=1] [URL=]
# make submit SUB=file [TASK=] [MODE=], with KERNELRANK_SERVER and KERNELRANK_TOKEN set
# make test | quick-test | lint | clear-cache | picture
#
# ARGS='--original --timeout 30' passes on any other flags, parted at spaces.
# RESULTS=dir keeps the results in another folder. COMPETITION=file takes a GPU MODE competition,
# IGNORE_DEADLINE=1 ranks late runs too, and RAY=address has eval, watch, suite, rerank and serve judge on a cluster.
# $(PYTHON) is used if it has what a target needs. Otherwise .venv is, and is set up on first use.

PYTHON ?= python3

CORE := torch cloudpickle cuda.bindings filelock httpx jinja2 ninja numpy psutil pydantic pynvml rich setuptools yaml
NEEDS := $(CORE)
serve test quick-test lint: NEEDS += fastapi python_multipart uvicorn
suite serve test quick-test lint: NEEDS += pandas
report serve suite sweep test quick-test lint picture: NEEDS += latex2mathml mdit_py_plugins
test quick-test: NEEDS += pytest pytest_timeout xdist hypothesis
lint: NEEDS += pytest ruff mypy importlinter
# Wanted in .venv, but no reason to pass over an interpreter that lacks them.
WANTS := triton
test lint: WANTS += mcp
test: WANTS += ray schemathesis selenium
picture: NEEDS += fastapi python_multipart uvicorn pytest selenium
check: WANTS += cutlass_library
# The package's extras that bring each target's needs and wants.
EXTRAS := triton
serve: EXTRAS := triton,serve
check: EXTRAS := triton,cutlass
test quick-test picture: EXTRAS := test
lint: EXTRAS := lint
ifeq ($(origin RAY),command line)
NEEDS += ray
eval watch suite rerank serve doctor: EXTRAS := triton,serve,ray
endif

with_python = python=$$($(PYTHON) harness/common/setup_venv.py --needs $(NEEDS) --wants $(WANTS) --extras $(EXTRAS) \
	$(call option,DEVICE,device)) || exit 3

# The user's values reach the shell through the environment, unexpanded, so no file name can run a command.
VARIABLES := SUB TASK DEVICE MODE AUTHOR RESULTS ARCH PTX SHAPE NAME USING RUN A B NCU TOOL COMPETITION RAY FROM \
	SEED IGNORE_DEADLINE HOST PORT URL PARTIAL_SANDBOX TEAM ORGANISER REPLACE REVOKE REMOVE \
	PROBLEMS ENTRIES PRECISION BASELINE MIN_OWN_SHARE PAGE EVAL_RESULTS TRACES TO SET ARGS
$(foreach name,$(VARIABLES),$(eval unexport $(name)) \
	$(eval export GIVEN_$(name) := $$(if $$(filter command line,$$(origin $(name))),$$(value $(name)))))
option = $${GIVEN_$(1):+"--$(2)=$$GIVEN_$(1)"}
switch = $$([ "$${GIVEN_$(1):-0}" = 0 ] || echo --$(2))
operands = $${GIVEN_$(1):+-- "$$GIVEN_$(1)"}
kernelrank = $(with_python); set -f; exec "$$python" eval.py $(1) $$GIVEN_ARGS $(call option,RESULTS,out) \
	$(call option,COMPETITION,competition) $(call switch,IGNORE_DEADLINE,ignore-deadline)
task := $(call option,TASK,task)
identity := $(task) $(call option,AUTHOR,author)
grading := $(call option,BASELINE,baseline) $(call option,MIN_OWN_SHARE,min-own-share)
setting := $(call option,DEVICE,device) $(call option,SHAPE,shape)

.PHONY: eval watch tasks new check show history withdraw compare sweep profile sanitize leaderboard report rerank \
	suite merge backup doctor serve invite submit clear-cache picture test quick-test lint

eval watch:
	@$(call kernelrank,$(@:eval=run)) $(identity) $(setting) $(call option,MODE,mode) $(call option,RAY,ray) \
		$(call option,SEED,seed) $(grading) $(call option,TRACES,traces) $(call operands,SUB)

suite:
	@$(call kernelrank,$@) $(call option,DEVICE,device) $(call option,RAY,ray) $(call option,PRECISION,precision) \
		$(grading) $(call option,PAGE,page) $(call option,EVAL_RESULTS,eval-results) \
		$(call operands,PROBLEMS) $${GIVEN_ENTRIES:+"$$GIVEN_ENTRIES"}

tasks:
	@$(call kernelrank,$@) $(setting) $(call operands,TASK)

new:
	@$(call kernelrank,$@) $(identity) $(call option,USING,language) $(call operands,NAME)

check:
	@$(call kernelrank,$@) $(identity) $(call option,ARCH,arch) $(call option,PTX,ptx) $(call operands,SUB)

show:
	@GIVEN_RUN=$${GIVEN_RUN:-$$GIVEN_SUB}; $(call kernelrank,$@) $(identity) $(call operands,RUN)

history withdraw:
	@$(call kernelrank,$@) $(identity) $(call operands,SUB)

compare:
	@$(call kernelrank,$@) $(identity) $(setting) $(call operands,A) $${GIVEN_B:+"$$GIVEN_B"}

sweep:
	@$(call kernelrank,$@) $(identity) $(setting) $(call option,PAGE,page) \
		$$(for one in $$GIVEN_SET; do echo "--set=$$one"; done) $(call operands,SUB)

profile:
	@$(call kernelrank,$@) $(identity) $(setting) $(call switch,NCU,ncu) $(call operands,SUB)

sanitize:
	@$(call kernelrank,$@) $(identity) $(setting) $(call option,TOOL,tool) $(call operands,SUB)

leaderboard:
	@$(call kernelrank,$@) $(identity)

report:
	@$(call kernelrank,$@) $(task)

merge:
	@$(call kernelrank,$@) $(call operands,FROM)

backup:
	@$(call kernelrank,$@) $(call operands,TO)

rerank doctor:
	@$(call kernelrank,$@) $(task) $(call option,DEVICE,device) $(call option,RAY,ray)

serve:
	@$(call kernelrank,$@) $(task) $(call option,DEVICE,device) $(call option,RAY,ray) $(call option,HOST,host) \
		$(call option,PORT,port) $(call option,URL,url) $(call switch,PARTIAL_SANDBOX,partial-sandbox)

invite:
	@$(call kernelrank,$@) $(call option,TEAM,team) $(call option,URL,url) $(call switch,ORGANISER,organiser) \
		$(call switch,REPLACE,replace) $(call switch,REVOKE,revoke) $(call switch,REMOVE,remove) $(call operands,NAME)

submit:
	@$(call kernelrank,$@) $(task) $(call option,MODE,mode) $(call operands,SUB)

clear-cache:
	@$(call kernelrank,cache) --clear

picture:
	@$(with_python); exec "$$python" -m docs.picture

test:
	@$(with_python); exec "$$python" -m pytest --numprocesses auto --maxprocesses 8 --maxschedchunk 1

# What lies above the judge, mostly with a stand-in for it, and a few tests of the real one.
QUICK_TESTS := tests/model tests/ranking tests/store tests/submission tests/executors tests/server tests/service \
	tests/timing tests/views/test_views.py tests/judge/test_outcomes.py tests/test_docs.py tests/test_frames.py \
	$(addprefix --ignore=tests/,server/test_browser.py server/test_commands.py server/test_schema.py \
		server/test_from_afar.py server/test_screens.py \
		service/test_records.py executors/test_cluster.py)

quick-test:
	@$(with_python); exec "$$python" -m pytest --numprocesses auto --maxprocesses 8 $(QUICK_TESTS)

lint:
	@$(with_python); "$$python" -m ruff check . && "$$python" -m ruff format --check . && "$$python" -m mypy && \
		"$$python" -c 'from importlinter.cli import lint_imports_command as lint; lint()' --no-logo
