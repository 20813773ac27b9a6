# shellcheck shell=bash
# ./dev test --arm64: builds for arm64, and runs tests/on_arm64.py in a QEMU guest.

TEST_PACKAGES+=(musl-tools)
CROSS_PACKAGES=(gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross clang golang-go
	meson ninja-build pkg-config qemu-system-arm cpio kmod xz-utils babeltrace2 python3-bt2
	python3-pytest python3-pytest-xdist)
# For arm64: what the build links with, and what the tests run.
SYSROOT_PACKAGES=(libc6-dev libelf-dev libbpf-dev libdw-dev libcapstone-dev libexpat1-dev
	libiberty-dev zlib1g-dev libcmocka-dev liblttng-ust-dev systemtap-sdt-dev libstdc++6 libc6-dbg
	busybox-static base-files bash dash coreutils findutils grep util-linux strace)

# Gives apt a state of its own, in which the machine is an arm64 with nothing installed.
use_arm64_apt() {
	local state=$1
	mkdir -p "$state"/{lists,archives}/partial
	: >"$state/status"
	cat >"$state/apt.conf" <<-END
		APT::Architecture "arm64";
		APT::Architectures { "arm64"; };
		APT::Sandbox::User "$(id -un)";
		Dir::State "$state";
		Dir::State::status "$state/status";
		Dir::Cache "$state";
		Dir::Log "$state";
	END
	export APT_CONFIG=$state/apt.conf
}

# The packages are unpacked, and never installed. The guest has this /usr in place of the host's.
prepare_sysroot() {
	local root=$1/sysroot archives=$1/apt/archives directory package link
	[[ -f $root/packages && $(<"$root/packages") == "${SYSROOT_PACKAGES[*]}" ]] && return
	echo "dev: fetching arm64 packages into $root" >&2
	rm -rf "$root" "$archives"/*.deb
	quietly apt-get update
	quietly apt-get install -y --download-only --no-install-recommends "${SYSROOT_PACKAGES[@]}"
	for directory in bin lib sbin; do
		mkdir -p "$root/usr/$directory"
		ln -s "usr/$directory" "$root/$directory"
	done
	for package in "$archives"/*.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$root"
	done
	# The linker would follow these to the host's files.
	find "$root/usr/lib" -lname '/lib/*' | while read -r link; do
		ln -sfnr "$root$(readlink "$link")" "$link"
	done
	echo "${SYSROOT_PACKAGES[*]}" >"$root/packages"
}

write_cross_file() {
	local root=$1/sysroot
	cat >"$1/cross.ini.new" <<-END
		[binaries]
		c = ['aarch64-linux-gnu-gcc', '--sysroot=$root']
		ar = 'aarch64-linux-gnu-ar'
		objcopy = 'aarch64-linux-gnu-objcopy'
		strip = 'aarch64-linux-gnu-strip'
		pkgconfig = 'pkg-config'

		[properties]
		sys_root = '$root'
		pkg_config_libdir = '$root/usr/lib/aarch64-linux-gnu/pkgconfig'

		[host_machine]
		system = 'linux'
		cpu_family = 'aarch64'
		cpu = 'aarch64'
		endian = 'little'
	END
	cmp -s "$1"/cross.ini{.new,} || cp "$1"/cross.ini{.new,}
	rm "$1/cross.ini.new"
}

test_arm64() {
	local directory=$PWD/build/arm64
	if ((EUID)); then
		echo "dev: the guest needs root, to give the files that it makes their owners" >&2
		return 1
	fi
	need "${CROSS_PACKAGES[@]}"
	(
		use_arm64_apt "$directory/apt"
		prepare_sysroot "$directory"
		BUSYBOX=$directory/sysroot/bin/busybox tests/guest/prepare "$directory" guest linux-image-arm64
	)
	write_cross_file "$directory"
	[[ -f $directory/build/build.ninja ]] ||
		configure "$directory/build" --cross-file "$directory/cross.ini" -Dtests=true
	quietly ninja -C "$directory/build"
	"$PYTHON" -B -m pytest -q --build="$directory/build" tests/on_arm64.py "$@"
}
