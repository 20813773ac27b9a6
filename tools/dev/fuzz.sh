# shellcheck shell=bash
# ./dev fuzz [SECONDS] [TARGET]... runs the targets of tests/fuzz under libFuzzer, one at a time.

FUZZ_BUILD=build/fuzz

# The corpus stays, so that a run goes on from the last.
fuzz_one() {
	local target=$1 seconds=$2 directory=$FUZZ_BUILD/runs/$1 scratch status=0
	PYTHONPATH=tests:tests/support "$PYTHON" -B tests/fuzz/seeds.py build "$target" "$directory" ||
		return
	# A target that crashes leaves its files behind.
	scratch=$(mktemp -d -p /dev/shm)
	TMPDIR=$scratch UBSAN_OPTIONS=print_stacktrace=1 "$FUZZ_BUILD/tests/fuzz/$target" \
		-max_total_time="$seconds" -timeout=10 -malloc_limit_mb=512 \
		-dict="$directory/dictionary" -artifact_prefix="$directory/" "$directory/corpus" \
		>"$directory/log" 2>&1 || status=$?
	rm -rf "$scratch"
	if ((status)); then
		tail -n 60 "$directory/log"
		echo "fuzz failed: $target; fix it, and keep the input in tests/fuzz/findings/$target"
		return 1
	fi
	echo "fuzz passed: $target: $(grep -E '^#[0-9]+\s+DONE' "$directory/log")"
}

dev_fuzz() {
	local seconds=300 target targets status=0
	if [[ ${1-} =~ ^[1-9][0-9]*$ ]]; then
		seconds=$1
		shift
	fi
	mapfile -t targets < <(grep -l '^void fuzz(' tests/fuzz/*.c | xargs basename -s .c)
	for target in "$@"; do
		if [[ " ${targets[*]} " != *" $target "* ]]; then
			echo "dev: there is no fuzz target '$target'; there are: ${targets[*]}" >&2
			return 2
		fi
	done
	((!$#)) || targets=("$@")

	need "${BUILD_PACKAGES[@]}" clang libclang-rt-dev llvm libcmocka-dev python3-bt2
	build build
	# Clang's check of pointers objects to NULL + 0, which is the end of every empty array here.
	local checks='-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=pointer-overflow'
	CC=clang configure "$FUZZ_BUILD" -Dtests=true -Dfuzzer=true -Doptimization=1 \
		-Dc_args="$checks -fno-sanitize-recover=all" -Dc_link_args=-fsanitize=address,undefined
	for target in "${targets[@]}"; do
		quietly ninja -C "$FUZZ_BUILD" "tests/fuzz/$target"
		fuzz_one "$target" "$seconds" || status=1
	done
	return $status
}
