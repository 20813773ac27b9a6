# shellcheck shell=bash
# The tests of faults in full: every step and not a sample, and a recording that lasts.

dev_soak() {
	local seconds=3600
	if [[ ${1-} =~ ^[1-9][0-9]*$ ]]; then
		seconds=$1
		shift
	fi
	need "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
	build build -Dtests=true
	prepare_guests
	prepare_nginx
	export WEFT_SOAK_SECONDS=$seconds WEFT_SEED=${WEFT_SEED:-$RANDOM}
	echo "dev: WEFT_SEED=$WEFT_SEED" >&2
	"${PYTEST[@]}" --build=build -rP --show-capture=stdout \
		tests/faults tests/record/test_full_load.py tests/probe/test_patch_{attach*,servers}.py "$@"
}
