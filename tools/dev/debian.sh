# shellcheck shell=bash
# ./dev test --debian RELEASE: builds the last commit on that release of Debian, and runs the quick
# tests there. Further arguments go to pytest.

test_on_debian() {
	local options=(--debian "${1:?dev: --debian needs a release, such as 13}") settings=()
	need debootstrap git
	if [[ -d ${WEFT_CTF_SAMPLES-} ]]; then
		options+=(--copy "$(realpath "$WEFT_CTF_SAMPLES")")
		settings+=("WEFT_CTF_SAMPLES=/srv/$(basename "$(realpath "$WEFT_CTF_SAMPLES")")")
	fi
	tools/bare-root "${options[@]}" env "${settings[@]}" ./dev quick_test_here "${@:2}"
}

# This is what runs inside that system.
dev_quick_test_here() {
	need "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${BROWSER_PACKAGES[@]}" util-linux-extra
	build build -Dtests=true
	"${PYTEST[@]}" --build=build --quick "$@"
}
