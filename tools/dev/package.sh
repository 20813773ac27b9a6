# shellcheck shell=bash
# ./dev package [--check]: builds the Debian packages into build/packages.

TEST_PACKAGES+=(cmake make)
PACKAGING_PACKAGES=(build-essential debhelper git lintian)

# From a copy, since Debian's tools write into the source and beside it.
build_packages() {
	local source=build/packages/source
	rm -rf build/packages
	mkdir -p $source
	git ls-files -z --cached --others --exclude-standard |
		tar -c --null --files-from - --ignore-failed-read | tar -x -C $source
	(cd $source && quietly dpkg-buildpackage --no-sign)
	rm -rf $source
}

dev_package() {
	if [[ $* && $* != --check ]]; then
		echo "Usage: ./dev package [--check]" >&2
		return 2
	fi
	need "${BUILD_PACKAGES[@]}" "${PACKAGING_PACKAGES[@]}"
	build_packages
	lintian --fail-on error,warning build/packages/*.changes
	ls build/packages/*.deb
	(($#)) || return 0
	need debootstrap
	tools/bare-root --user --copy build/packages tests/check-installation packages /srv/packages
	tools/bare-root --user tests/check-installation source
}
