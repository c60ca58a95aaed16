# shellcheck shell=bash disable=SC2154  # root and build come from scripts/common.sh
# What lab machines boot from. Images are made once from Debian's packages and shared by every checkout.

cache=${VTRACE_LAB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/vtrace-lab}

# A short digest of files and of the named functions, so that changing a recipe makes a new image.
fingerprint() {
    local input
    for input; do
        if [[ -f $input ]]; then cat "$input"; else declare -f "$input" || echo "$input"; fi
    done | sha256sum | cut -c1-12
}

# cached NAME RECIPE: prints the image's directory, having run RECIPE in it if it is new.
cached() {
    local image=$cache/$1
    mkdir -p "$cache"
    (
        flock 9
        [[ ! -d $image ]] || exit 0
        say "Making the lab image $1; later runs reuse it."
        rm -rf --one-file-system "$image.new"
        mkdir "$image.new"
        cd "$image.new" || exit
        "$2" >&2 9>&-
        mv "$image.new" "$image"
    ) 9>"$image.lock"
    touch "$image"
    echo "$image"
}

prune_images() {
    find "$cache" -mindepth 1 -maxdepth 1 -type d -mtime +30 -exec rm -rf {} +
}

make_kernel() {
    local package offset
    update_package_lists
    package=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2 }')
    apt_get download "$package"
    dpkg -x ./*.deb .
    rm ./*.deb
    depmod -b . "$(ls lib/modules)"
    # QEMU can start the bare ELF image, which spares every emulated boot several seconds of decompression.
    offset=$(LC_ALL=C grep -aboP '\xfd7zXZ\x00' boot/vmlinuz-* | awk -F: 'NR == 1 { print $1 }')
    xz -dc --single-stream <(tail -c "+$((offset + 1))" boot/vmlinuz-*) >vmlinux
}

kernel_image() { cached "kernel-$(fingerprint make_kernel)" make_kernel; }

# copy_modules DIRECTORY MODULE...: with their dependencies, numbered in the order of loading.
copy_modules() {
    local kernel module number=10
    kernel=$(kernel_image)
    mkdir -p "$1"
    modprobe -C /dev/null -d "$kernel" -S "$(ls "$kernel/lib/modules")" --show-depends -a "${@:2}" |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
        while read -r module; do
            # Checking a module's signature and type information is slow under emulation.
            objcopy --remove-section=.BTF "$module" "$1/$((number++))-${module##*/}"
        done
}

# Writes the current directory as an initramfs.
archive_here() { find . -mindepth 1 | cpio --quiet -o -H newc -R 0:0; }

make_guest() {
    gcc -O2 -static -s -o lab-link "$root/tests/lab/programs/link.c"
    gcc -O2 -static -s -o lab-hold "$root/tests/lab/programs/hold.c"
    ln "$(kernel_image)/vmlinux" vmlinux

    mkdir -p tree/{bin,dev,etc/acpi/PWRF,proc,run,sys,tmp,var/run}
    install /bin/busybox lab-link lab-hold /usr/bin/trace-cmd "$root"/tests/lab/guest/{agentctl,online-cpu} tree/bin
    install "$root/tests/lab/guest/init" tree
    cp "$root/tests/lab/guest/inittab" tree/etc
    printf '#!/bin/sh\npoweroff -f\n' | install /dev/stdin tree/etc/acpi/PWRF/00000080
    ldd /usr/bin/trace-cmd | grep -o '/[^ ]*' | xargs cp -L --parents -t tree /lib/x86_64-linux-gnu/libgcc_s.so.1
    copy_modules tree/lib/modules virtio_pci virtio_console virtio_net pvpanic-mmio button evdev \
        vmw_vsock_virtio_transport
    (cd tree && archive_here) >base.cpio
    rm -r tree
}

# Holds vmlinux, lab-link, lab-hold and base.cpio: a guest without the project's programs.
guest_image() {
    cached "guest-$(fingerprint make_kernel make_guest copy_modules "$root"/tests/lab/{guest/*,programs/{link,hold}.c})" \
        make_guest
}

# pack_guest_programs FILE: the freshly built agent and test programs, as a second initramfs.
pack_guest_programs() {
    local tree=$1.tree
    mkdir -p "$tree/bin"
    find "$build" -type f -executable \( -name vtrace-agent -o -path "$build/tests/*" -name 'guest-*' \) \
        -exec install -s -t "$tree/bin" {} +
    (cd "$tree" && archive_here) >"$1"
    rm -r "$tree"
}
